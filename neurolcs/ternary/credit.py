"""The two credit schemes: MCSL's fitness sharing (equation 1), and YCSL's error (3 and 4)."""

from neurolcs.ternary.genes import anticipates
from neurolcs.ternary.jit import inlined, kernel
from neurolcs.ternary.layout import DELETION, PAYOFF, SELECTION, Record, Rules, Words

_NEGLIGIBLE = 1e-12  # estimates below this become zero, as subnormal numbers are very slow


@inlined
def selection_weight(rule: Record, accuracy_based: int, exponent: int) -> float:
    """f for MCSL and 1 / (ε^ν + 1) for YCSL, over all of a rule's copies."""
    fitness: float = 1 / (rule.error**exponent + 1) if accuracy_based else rule.fitness
    return float(rule.numerosity) * fitness


@inlined
def weigh(rules: Rules, run: Record, row: int) -> None:
    """Bring a rule's roulette weights up to date. Deletion is by 1 / (f + 1), or by σ."""
    rule = rules.traits[row]
    if not run.niche_ga:
        weight = selection_weight(rule, run.accuracy_based, run.fitness_exponent)
        rules.wheels[SELECTION, row] = weight
        rules.block_sums[SELECTION, row >> 6] = -1.0
    weight = rule.niche_size if run.accuracy_based else 1 / (rule.fitness + 1)
    rules.wheels[DELETION, row] = rule.numerosity * weight
    rules.block_sums[DELETION, row >> 6] = -1.0


@inlined
def _widrow_hoff(estimate: float, target: float, learning_rate: float) -> float:
    estimate += learning_rate * (target - estimate)
    return estimate if estimate > _NEGLIGIBLE else 0.0


@kernel
def survey(
    rules: Rules, count: int, observation: Words, outcome: Words
) -> tuple[int, int, bool, bool]:
    """Look over [A], the first `count` of `rules.members`, and change nothing.

    Returns |[A]|, how many of them are right, whether the one with the lowest error is (ties go
    to experience), and whether any awaits its anticipation.
    """
    copies = right_copies = uncovered = most_experience = 0
    lowest_error, fittest_right = 2 * PAYOFF, False
    for index in range(count):
        row = rules.members[index]
        rule = rules.traits[row]
        right = anticipates(rules.genes, row, observation, outcome)
        copies += rule.numerosity
        right_copies += rule.numerosity * right
        uncovered |= rule.uncovered
        tied = rule.error == lowest_error
        if (rule.error < lowest_error) | (tied & (rule.experience > most_experience)):
            lowest_error, most_experience, fittest_right = rule.error, rule.experience, right
    return copies, right_copies, fittest_right, uncovered != 0


@kernel
def reinforce(
    rules: Rules, run: Record, count: int, copies: int, observation: Words, outcome: Words
) -> None:
    """Update every rule in [A]. MCSL's rules keep an error too, which is only logged."""
    rate, share = run.learning_rate, PAYOFF / max(copies, 1)
    for index in range(count):
        row = rules.members[index]
        rule = rules.traits[row]
        wrong = 1 - anticipates(rules.genes, row, observation, outcome)
        rule.experience += 1
        rule.misses += wrong * (1 - run.verify)
        rule.error = _widrow_hoff(rule.error, PAYOFF * wrong, rate)
        if run.accuracy_based:
            rule.niche_size += rate * (copies - rule.niche_size)
        else:
            rule.fitness = _widrow_hoff(rule.fitness, share * (1 - wrong), rate)
        weigh(rules, run, row)
