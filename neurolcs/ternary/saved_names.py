"""The names that a model file gives to a learner's state.

Each table maps a name in the file, which every release must go on reading, to the field that
holds the value. To rename a field, change only the right-hand side.
"""

#: The fields of `Settings`.
SETTINGS = {
    "accuracy_based": "accuracy_based",
    "n_rules": "n_rules",
    "learning_rate": "learning_rate",
    "evolve": "evolve",
    "ga": "ga",
    "ga_rate": "ga_rate",
    "ga_threshold": "ga_threshold",
    "crossover_rate": "crossover_rate",
    "mutation": "mutation",
    "mutation_rate": "mutation_rate",
    "wildcard_rate": "wildcard_rate",
    "anticipation_cover": "anticipation_cover",
    "cover_action_sets": "cover_action_sets",
    "verify": "verify",
    "replay": "replay",
    "subsumption": "subsumption",
    "memory_size": "memory_size",
    "reproduction_cost": "reproduction_cost",
    "fitness_exponent": "fitness_exponent",
    "of_rewards": "of_rewards",
}

#: The fields of `layout.COUNTERS`.
COUNTERS = {
    "size": "size",
    "copies": "copies",
    "steps": "steps",
    "clock": "clock",
    "niches_seen": "niches_seen",
    "tallied": "tallied",
    "right_share": "right_share",
    "fittest_right": "fittest_right",
    "actions_matched": "actions_matched",
}

#: The fields of `layout.RULE`, then the tables of `layout.Rules` that cannot be derived.
RULE_TENSORS = {
    "rules.action": "action",
    "rules.numerosity": "numerosity",
    "rules.hits": "hits",
    "rules.uncovered": "uncovered",
    "rules.experience": "experience",
    "rules.last_ga": "last_ga",
    "rules.misses": "misses",
    "rules.fitness": "fitness",
    "rules.error": "error",
    "rules.niche_size": "niche_size",
    "rules.genes": "genes",
    "rules.log_rates": "log_rates",
}

#: The fields of `layout.NICHE`, then the tables of `layout.Memory` that cannot be derived.
MEMORY_TENSORS = {
    "memory.action": "action",
    "memory.backers": "sound_rules",
    "memory.latest": "latest",
    "memory.streak": "streak",
    "memory.observations": "observations",
    "memory.outcomes": "outcomes",
    "memory.counts": "counts",
}
