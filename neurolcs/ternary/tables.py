"""What a learner knows, as tables and figures for people."""

from typing import Any

import numpy as np

from neurolcs.ternary.layout import Floats
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.packing import spell, unpack


def _mutation_rates(learner: Learner, rates: Floats) -> dict[str, Any]:
    """Columns (n,) from `rates` (n, R). Where there are several, their mean, and each part's."""
    n_bits = learner.n_bits
    if learner.settings.mutation == "fixed":
        return {"mutation_rate": np.full(len(rates), learner.run["mutation_rate"])}
    columns = {"mutation_rate": rates.mean(1)}
    if learner.settings.mutation != "single":
        edge = 1 if learner.settings.mutation == "parts" else n_bits
        parts = np.split(rates, [edge, -edge], axis=1)
        for name, part in zip(("condition", "action", "anticipation"), parts, strict=True):
            if part.shape[1]:
                columns[f"mutation_rate_{name}"] = part.mean(1)
    return columns


def population_metrics(learner: Learner) -> dict[str, float]:
    """Means over the rules' copies, and over the steps tallied."""
    rules, run = learner.rulebase(), learner.run
    copies = rules.numerosity.numpy() / max(run["copies"], 1)
    means = {"error": rules.error.numpy(), "specificity": rules.specificity().numpy()}
    rates = copies.astype(np.float32) @ np.exp(rules.log_rates.numpy(), dtype=np.float32)
    online = run["fittest_right" if learner.settings.accuracy_based else "right_share"]
    return {
        "online_score": float(online / max(run["tallied"], 1)),
        "actions_per_match_set": float(run["actions_matched"] / max(run["tallied"], 1)),
        **{name: float(copies @ mean) for name, mean in means.items()},
        **{name: float(rate[0]) for name, rate in _mutation_rates(learner, rates[None]).items()},
        "distinct_rules": len(rules),
    }


def rule_columns(learner: Learner) -> dict[str, Any]:
    rules, settings = learner.rulebase(), learner.settings
    names = ["numerosity", "experience", "fitness", "error"]
    names += ["niche_size"] * settings.accuracy_based + ["hits", "misses"] * settings.verify
    columns = {name: getattr(rules, name).numpy() for name in names}
    if settings.accuracy_based:
        columns["fitness"] = 1 / (columns["error"] ** settings.fitness_exponent + 1)
    return {
        "rule": rules.strings(),
        "condition": spell(rules.condition.numpy()),
        "action": rules.action.numpy(),
        "anticipation": spell(rules.anticipation.numpy()),
        **columns,
        "specificity": rules.specificity().numpy(),
        **_mutation_rates(learner, rules.log_rates.exp().numpy()),
    }


def ambiguous_outcomes(learner: Learner) -> dict[str, Any]:
    """A row for each outcome of each niche that has more than one, the likeliest first."""
    memory, counts = learner.memory, learner.memory.counts[: learner.n_niches]
    niche, slot = np.nonzero((counts > 0) & ((counts > 0).sum(1, keepdims=True) > 1))
    order = np.lexsort((-counts[niche, slot], niche))
    niche, slot = niche[order], slot[order]
    return {
        "observation": unpack(memory.observations[niche], learner.n_bits),
        "action": memory.niches["action"][niche],
        "next_observation": unpack(memory.outcomes[niche, slot], learner.n_bits),
        "count": counts[niche, slot],
        "probability": counts[niche, slot] / counts[niche].sum(1),
    }
