"""Making rules from an observation: the paper's covering, and covering of action sets."""

from numpy.random import Generator

from neurolcs.ternary.kernels.genes import (
    WILDCARD,
    copy_string,
    random_symbol,
    set_symbol,
)
from neurolcs.ternary.kernels.jit import kernel
from neurolcs.ternary.kernels.matching import bit_at
from neurolcs.ternary.kernels.population import insert
from neurolcs.ternary.kernels.verification import count_sound_rule, verify_rule
from neurolcs.ternary.layout import (
    ANTICIPATION,
    ANYWHERE,
    BITS,
    CARE,
    CHANGES,
    CONDITION,
    FIRST_CHILD,
    FIRST_ESTIMATE,
    IN,
    NO,
    NO_COVER,
    OUT,
    YES,
    Memory,
    Record,
    Rules,
    Words,
)


@kernel
def _begin_rule(rules: Rules, run: Record, action: int, rng: Generator) -> None:
    rule = rules.traits[FIRST_CHILD]
    rule.action, rule.numerosity, rule.last_ga = action, 1, run.clock
    rule.experience = rule.hits = rule.misses = rule.uncovered = 0
    rule.fitness = rule.error = rule.niche_size = FIRST_ESTIMATE
    for index in range(rules.log_rates.shape[1]):
        rules.log_rates[FIRST_CHILD, index] = -rng.standard_exponential()  # a uniform rate


@kernel
def _write_outcome(
    string: Words, run: Record, observation: Words, outcome: Words, rng: Generator
) -> None:
    """Write `outcome`, with # where `anticipation_cover` puts them."""
    kind = run.anticipation_cover
    for position in range(run.n_bits):
        symbol = bit_at(outcome, position)
        may_pass = kind == ANYWHERE or symbol == bit_at(observation, position)
        if may_pass and (kind == CHANGES or rng.random() < run.wildcard_rate):
            symbol = WILDCARD
        set_symbol(string, position, symbol)


@kernel
def _write_change(
    genes: Words, run: Record, observation: Words, outcome: Words, rng: Generator
) -> None:
    """Anticipate `outcome`. With `verify`, the condition is the bits that changed."""
    _write_outcome(genes[ANTICIPATION], run, observation, outcome, rng)
    if not run.verify:
        copy_string(genes[CONDITION], run.n_bits, observation, run.wildcard_rate, rng)
    for position in range(run.n_bits):
        before, after = bit_at(observation, position), bit_at(outcome, position)
        if before != after:
            set_symbol(genes[ANTICIPATION], position, after)  # "anywhere" may have left a #
        if run.verify:
            set_symbol(genes[CONDITION], position, WILDCARD if before == after else before)


@kernel
def _write_payoff(genes: Words, payoff: Words) -> None:
    """Anticipate `payoff` for every observation."""
    for word in range(len(payoff)):
        genes[CONDITION, CARE, word] = genes[CONDITION, BITS, word] = 0
        genes[ANTICIPATION, CARE, word], genes[ANTICIPATION, BITS, word] = -1, payoff[word]


@kernel
def cover_match_set(
    rules: Rules, memory: Memory, run: Record, observation: Words, action: int, rng: Generator
) -> None:
    """The paper's cover for an empty [M]: a rule that matches, with a random anticipation."""
    _begin_rule(rules, run, action, rng)
    genes = rules.genes[FIRST_CHILD]
    copy_string(genes[CONDITION], run.n_bits, observation, run.wildcard_rate, rng)
    for position in range(run.n_bits):
        set_symbol(genes[ANTICIPATION], position, random_symbol(rng.random(), run.wildcard_rate))
    rules.traits[FIRST_CHILD].uncovered = run.anticipation_cover != NO_COVER
    if run.verify:
        verify_rule(rules, memory, run, FIRST_CHILD, NO)
    insert(rules, memory, run, FIRST_CHILD, YES, rng)


@kernel
def cover_anticipations(
    rules: Rules,
    memory: Memory,
    run: Record,
    count: int,
    observation: Words,
    outcome: Words,
    rng: Generator,
) -> None:
    """Give the random rules that are in their first [A] an anticipation made from `outcome`."""
    for index in range(count):
        row = rules.members[index]
        if rules.traits[row].uncovered:
            rules.traits[row].uncovered = 0
            run.n_uncovered -= 1
            count_sound_rule(rules, memory, run, row, OUT)
            _write_outcome(rules.genes[row, ANTICIPATION], run, observation, outcome, rng)
            if run.verify:
                verify_rule(rules, memory, run, row, NO)
            count_sound_rule(rules, memory, run, row, IN)


@kernel
def _specialise(condition: Words, n_bits: int, ours: Words, theirs: Words, draw: float) -> None:
    """Specify one bit, picked by `draw`, in which our observation differs from theirs."""
    n_differences = 0
    for position in range(n_bits):
        n_differences += bit_at(ours, position) ^ bit_at(theirs, position)
    skip = int(draw * n_differences)
    for position in range(n_bits):
        skip -= bit_at(ours, position) ^ bit_at(theirs, position)
        if skip < 0:
            set_symbol(condition, position, bit_at(ours, position))
            return


@kernel
def cover_action_set(
    rules: Rules,
    memory: Memory,
    run: Record,
    observation: Words,
    action: int,
    outcome: Words,
    rng: Generator,
) -> None:
    """Insert a rule that is right about this transition.

    With `verify`, its condition gains random bits until it is wrong about nothing remembered.
    Leaving out the needless ones is the GA's work.
    """
    _begin_rule(rules, run, action, rng)
    genes = rules.genes[FIRST_CHILD]
    if run.of_rewards:
        _write_payoff(genes, outcome)
    else:
        _write_change(genes, run, observation, outcome, rng)
    while run.verify:
        missed = verify_rule(rules, memory, run, FIRST_CHILD, YES)
        if missed < 0:
            break
        other = memory.observations[missed]
        _specialise(genes[CONDITION], run.n_bits, observation, other, rng.random())
    insert(rules, memory, run, FIRST_CHILD, YES, rng)
