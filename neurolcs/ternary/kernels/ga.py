"""The steady-state GA that both systems share: trigger, select, vary, insert."""

from numpy.random import Generator

from neurolcs.ternary.kernels.credit import selection_weight, update_weights
from neurolcs.ternary.kernels.genes import cross, mutate
from neurolcs.ternary.kernels.jit import inlined, kernel, unsigned
from neurolcs.ternary.kernels.population import copy_rule, insert, subsumes
from neurolcs.ternary.kernels.roulette import spin
from neurolcs.ternary.kernels.verification import verify_rule
from neurolcs.ternary.layout import (
    DEFAULT,
    FIRST_CHILD,
    FIRST_ESTIMATE,
    HALVE,
    NO,
    SECOND_CHILD,
    SELECTION,
    YES,
    Memory,
    Record,
    Rules,
)


@inlined
def is_due(run: Record, copies: int, waited: int, rng: Generator) -> bool:
    """The global GA fires with probability g; the niche GA when [A] has waited θ_GA on average."""
    if run.niche_ga:
        return bool(waited > copies * run.ga_threshold)
    return bool(run.size > 0 and rng.random() < run.ga_rate)


@inlined
def _lay_out_niche(rules: Rules, run: Record, count: int) -> None:
    """Make a roulette wheel of [A], in floating point: its fitness can span many powers of ten."""
    total = 0.0
    for index in range(count):
        rule = rules.traits[unsigned(rules.members[index])]
        rule.last_ga = run.clock
        total += selection_weight(rule, run.accuracy_based, run.fitness_exponent)
        rules.odds[index] = total


@inlined
def _select(rules: Rules, run: Record, count: int, draw: float) -> int:
    if not run.niche_ga:
        return spin(rules.wheels[SELECTION], rules.block_sums[SELECTION], run.size, draw)
    total, passed = rules.odds[count - 1], 0
    for index in range(count - 1):
        passed += rules.odds[index] <= draw * total
    return int(rules.members[passed if total > 0 else int(draw * count)])


@inlined
def _reproduce(rules: Rules, run: Record, parent: int, child: int) -> None:
    """Copy a parent, once it has paid by fitness halving or default fitness allocation."""
    rule = rules.traits[parent]
    if run.reproduction_cost == HALVE:
        rule.fitness /= 2
    elif run.reproduction_cost == DEFAULT:
        rule.fitness = FIRST_ESTIMATE
    update_weights(rules, run, parent)
    copy_rule(rules, parent, child)
    rule = rules.traits[child]
    rule.numerosity, rule.last_ga = 1, run.clock
    rule.experience = rule.hits = rule.misses = rule.uncovered = 0


@kernel
def _is_viable(rules: Rules, memory: Memory, run: Record, parent: int, child: int) -> bool:
    """Whether a child is right about something remembered, and wrong about nothing."""
    if run.subsumption and parent < run.size and subsumes(rules, run, parent, child):
        copy_rule(rules, parent, child)  # its counts are known: the common case costs no search
        rules.traits[child].numerosity = 1
    else:
        verify_rule(rules, memory, run, child, YES)
    return bool(rules.traits[child].misses == 0 and rules.traits[child].hits > 0)


@inlined
def evolve(rules: Rules, memory: Memory, run: Record, count: int, rng: Generator) -> None:
    """Run the GA once. [A] is the first `count` of `rules.members`."""
    if run.niche_ga:
        _lay_out_niche(rules, run, count)
    parents = _select(rules, run, count, rng.random()), _select(rules, run, count, rng.random())
    children = (FIRST_CHILD, SECOND_CHILD)
    for index in range(2):
        _reproduce(rules, run, parents[index], children[index])
    if rng.random() < run.crossover_rate:
        n_genes = (2 - run.of_rewards) * run.n_bits + run.action_bits  # a payoff is never cut
        cross(rules, run, 1 + int(rng.random() * (n_genes - 1)))
        one, other = rules.traits[FIRST_CHILD], rules.traits[SECOND_CHILD]
        one.fitness = other.fitness = (one.fitness + other.fitness) / 2
        one.error = other.error = (one.error + other.error) / 2
        one.niche_size = other.niche_size = (one.niche_size + other.niche_size) / 2
    for index in range(2):
        child = children[index]
        mutate(rules, run, child, rng)
        if not run.verify or _is_viable(rules, memory, run, parents[index], child):
            insert(rules, memory, run, child, NO, rng)
