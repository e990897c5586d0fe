"""The two credit schemes: MCSL's fitness sharing (equation 1), and YCSL's error (3 and 4)."""

from neurolcs.ternary.kernels.genes import anticipates
from neurolcs.ternary.kernels.jit import inlined, kernel, unsigned
from neurolcs.ternary.kernels.roulette import set_weight
from neurolcs.ternary.layout import DELETION, NO, PAYOFF, SELECTION, YES, Record, Rules, Words

_NEGLIGIBLE = 1e-12  # estimates below this become zero, as subnormal numbers are very slow


@inlined
def selection_weight(rule: Record, accuracy_based: int, exponent: int) -> float:
    """f for MCSL and 1 / (ε^ν + 1) for YCSL, over all of a rule's copies."""
    fitness: float = 1 / (rule.error**exponent + 1) if accuracy_based else rule.fitness
    return float(rule.numerosity) * fitness


@inlined
def _update_weights(
    rules: Rules, run: Record, row: int, accuracy_based: int, niche_ga: int
) -> None:
    rule = rules.traits[row]
    if not niche_ga:
        weight = selection_weight(rule, accuracy_based, run.fitness_exponent)
        set_weight(rules, SELECTION, row, int(weight * run.selection_scale))
    weight = rule.niche_size if accuracy_based else 1 / (rule.fitness + 1)
    set_weight(rules, DELETION, row, int(rule.numerosity * weight * run.deletion_scale))


@inlined
def update_weights(rules: Rules, run: Record, row: int) -> None:
    """Bring a rule's roulette weights up to date. Deletion is by 1 / (f + 1), or by σ."""
    _update_weights(rules, run, row, run.accuracy_based, run.niche_ga)


@inlined
def _widrow_hoff(estimate: float, target: float, learning_rate: float) -> float:
    estimate += learning_rate * (target - estimate)
    return estimate if estimate > _NEGLIGIBLE else 0.0


@inlined
def count_copies(rules: Rules, run: Record, count: int) -> int:
    """|[A]|, for an [A] that is the first `count` of `rules.members`."""
    if run.copies == run.size:
        return count
    copies = 0
    for index in range(count):
        copies += rules.traits[unsigned(rules.members[index])].numerosity
    return copies


@kernel
def score_action_set(
    rules: Rules, count: int, observation: Words, outcome: Words
) -> tuple[float, bool]:
    """The share of [A] that is right, and whether its lowest error is. Ties go to experience."""
    copies = right_copies = most_experience = 0
    lowest_error, fittest_right = 2 * PAYOFF, False
    for index in range(count):
        row = unsigned(rules.members[index])
        rule = rules.traits[row]
        right = anticipates(rules.genes, row, observation, outcome)
        copies += rule.numerosity
        right_copies += rule.numerosity * right
        if (rule.error, -rule.experience) < (lowest_error, -most_experience):
            lowest_error, most_experience, fittest_right = rule.error, rule.experience, right
    return right_copies / max(copies, 1), fittest_right


@inlined
def _reinforce(
    rules: Rules,
    run: Record,
    count: int,
    copies: int,
    observation: Words,
    outcome: Words,
    accuracy_based: int,
    niche_ga: int,
) -> int:
    rate, share, waited = run.learning_rate, PAYOFF / max(copies, 1), 0
    clock, counts_mistakes = run.clock, 1 - run.verify
    for index in range(count):
        row = unsigned(rules.members[index])
        rule = rules.traits[row]
        wrong = 1 - anticipates(rules.genes, row, observation, outcome)
        if niche_ga:
            waited += rule.numerosity * (clock - rule.last_ga)
        rule.experience += 1
        rule.misses += wrong & counts_mistakes
        rule.error = _widrow_hoff(rule.error, PAYOFF * wrong, rate)
        if accuracy_based:
            rule.niche_size += rate * (copies - rule.niche_size)
        else:
            rule.fitness = _widrow_hoff(rule.fitness, share * (1 - wrong), rate)
        _update_weights(rules, run, row, accuracy_based, niche_ga)
    return waited


@kernel
def reinforce(
    rules: Rules, run: Record, count: int, copies: int, observation: Words, outcome: Words
) -> int:
    """Update every rule in [A], and return the steps that its copies have waited for a niche GA.

    MCSL's rules keep an error too, which is only logged. The two usual schemes are spelt out as
    constants, so that each gets a loop without branches.
    """
    if len(observation) == 1 and run.accuracy_based == run.niche_ga:
        if run.niche_ga:
            return _reinforce(rules, run, count, copies, observation, outcome, YES, YES)
        return _reinforce(rules, run, count, copies, observation, outcome, NO, NO)
    scheme = run.accuracy_based, run.niche_ga
    return _reinforce(rules, run, count, copies, observation, outcome, *scheme)
