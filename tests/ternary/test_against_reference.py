"""The kernels and the plain transcription, fed the same draws and compared after every step."""

from collections import Counter
from copy import deepcopy

import numpy as np
import pytest

from neurolcs import MCSL, YCSL, Maze
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.packing import pack, spell
from neurolcs.ternary.settings import FIGURES
from tests.ternary.reference import Reference, Rule

SYSTEMS = {"MCSL": MCSL, "YCSL": YCSL}
ESTIMATES = ("fitness", "error", "niche_size")


def transcribed(learner):
    rules = learner.rulebase()
    columns = [spell(rules.condition.numpy()), rules.action.tolist()]
    columns += [spell(rules.anticipation.numpy()), rules.log_rates.exp().tolist()]
    columns += [getattr(rules, name).tolist() for name in ESTIMATES]
    return [Rule(*values) for values in zip(*columns, strict=True)]


def follow(model, percepts, successors, n_steps):
    settings, n_actions = model.check_parameters(), successors.shape[1]
    learner = Learner(settings, percepts.shape[1], n_actions, seed=1)
    learner.populate()
    reference = Reference(settings, transcribed(learner), n_actions, deepcopy(learner.rng))
    for rule in reference.rules:
        rule.awaits_cover = settings.anticipation_cover is not None
    states = spell(percepts)
    for place in np.random.default_rng(2).integers(len(percepts), size=n_steps):
        learner.learn_placed(pack(percepts), successors, np.array([place]))
        reference.trial(states[place], lambda action, at=place: states[successors[at, action]])
        both = transcribed(learner), reference.rules
        ours, theirs = ([(r.condition, r.action, r.anticipation) for r in rules] for rules in both)
        assert ours == theirs
        ours, theirs = ([[r.fitness, r.error, r.niche_size, *r.rates] for r in rs] for rs in both)
        assert np.allclose(ours, theirs, rtol=1e-9, atol=1e-11)
    assert reference.n_ga_calls > n_steps / 20
    return reference


@pytest.mark.parametrize(("system", "figure"), [(s, f) for s in FIGURES for f in FIGURES[s]])
def test_every_published_set_up(system, figure):
    layout = Maze.named("tmaze" if figure[0] in "56" else "woods10").layout
    model = SYSTEMS[system].paper(figure, n_rules=70, ga_threshold=10)
    follow(model, layout.percepts, layout.successors, 250)


@pytest.mark.parametrize(
    "model",
    [
        MCSL.paper("11a", ga="niche", ga_threshold=2, anticipation_cover="anywhere"),
        MCSL.paper("8b", anticipation_cover=None, learning_rate=0.3),
        YCSL.paper("12b", ga="global", fitness_exponent=2),
    ],
)
def test_inputs_of_three_words_with_covering_and_five_actions(model):
    rng = np.random.default_rng(0)
    percepts, successors = rng.integers(2, size=(6, 131)), rng.integers(6, size=(6, 5))
    reference = follow(model.set_params(n_rules=20), percepts, successors, 120)
    assert reference.n_covers >= 6


@pytest.mark.parametrize("system", [MCSL, YCSL])
def test_predict_is_the_commonest_or_the_lowest_error(system, device):
    maze = Maze.named("woods10")
    model = system.paper(n_rules=600, random_state=0, device=device).fit(maze, 1500)
    rules, (observations, actions, _) = transcribed(model._learner), maze.transitions()
    predicted, matched = model.predict(observations, actions, return_matched=True)
    n_contested = 0
    for row, (state, said) in enumerate(zip(spell(observations), spell(predicted), strict=True)):
        members = [rule for rule in rules if rule.matches(state) and rule.action == actions[row]]
        votes = Counter(rule.anticipate(state) for rule in members)
        n_contested += len(votes) > 1
        assert matched[row] == bool(members)
        if not members:
            assert said == state
        elif system is MCSL:
            assert votes[said] == max(votes.values())
        else:
            lowest = min(rule.error for rule in members)
            assert said in {rule.anticipate(state) for rule in members if rule.error == lowest}
    assert n_contested > 20
