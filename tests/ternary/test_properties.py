"""What must hold after any stream of transitions, under any mix of settings."""

import pickle

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import neurolcs
from neurolcs import MCSL, YCSL
from neurolcs.ternary.packing import unpack

ANY_SETTINGS = st.fixed_dictionaries(
    {
        "n_rules": st.sampled_from(["auto", "auto", 2, 30, 130]),
        "memory_size": st.sampled_from([1, 7, 1000]),
        "ga": st.sampled_from(["global", "niche"]),
        "ga_threshold": st.sampled_from([0, 10]),
        "mutation": st.sampled_from(["fixed", "single", "parts", "genes"]),
        "anticipation_cover": st.sampled_from([None, "unchanged", "anywhere", "changes"]),
        "wildcard_rate": st.sampled_from([0.0, 0.6, 1.0]),
        "cover_action_sets": st.booleans(),
        "verify": st.booleans(),
        "subsumption": st.booleans(),
        "replay": st.sampled_from([0, 5]),
    }
)
SYSTEMS = st.sampled_from([MCSL, YCSL])


@st.composite
def streams(draw):
    """300 transitions in a random world, some of whose moves are left to chance."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n_bits, n_actions = draw(st.sampled_from([1, 5, 64, 70])), draw(st.sampled_from([1, 3, 4]))
    percepts, successors = rng.integers(2, size=(9, n_bits)), rng.integers(9, size=(9, n_actions))
    places, actions = rng.integers(9, size=300), rng.integers(n_actions, size=300)
    actions[0] = n_actions - 1
    slips = rng.random(300) < draw(st.sampled_from([0, 0.5]))
    return (
        percepts[places],
        actions,
        percepts[np.where(slips, actions, successors[places, actions])],
    )


def state_of(model):
    state, tensors = model._export()
    return state["learner"], {name: tensor.tolist() for name, tensor in tensors.items()}


def assert_sound(model):
    learner, rules = model._learner, model.rules_
    limit = 100_000 if model.n_rules == "auto" else model.n_rules
    assert len(rules) <= rules.numerosity.sum() == model.n_rules_ <= limit
    assert learner.n_niches <= model.memory_size
    assert (rules.numerosity >= 1).all()
    assert ((rules.action >= 0) & (rules.action < learner.n_actions)).all()
    assert (rules.log_rates <= 0).all()
    for estimates in (rules.fitness, rules.error):
        assert ((estimates >= 0) & (estimates <= 1000)).all()
    assert not (rules.genes[:, :, 1] & ~rules.genes[:, :, 0]).any()
    if model.verify:
        before, actions, after = learner.remembered()
        before, after = (unpack(words, learner.n_bits)[:, None] for words in (before, after))
        condition, anticipation = rules.condition.numpy(), rules.anticipation.numpy()
        member = ((condition == 2) | (condition == before)).all(2)
        member &= actions[:, None] == rules.action.numpy()
        right = (np.where(anticipation == 2, before, anticipation) == after).all(2)
        assert rules.hits.tolist() == (member & right).sum(0).tolist()
        assert rules.misses.tolist() == (member & ~right).sum(0).tolist()
        sound_rules = (member & (rules.misses.numpy() == 0)).sum(1)
        assert learner.memory.niches["sound_rules"][: len(actions)].tolist() == sound_rules.tolist()


@settings(max_examples=150)
@given(SYSTEMS, ANY_SETTINGS, streams())
def test_sizes_bounds_and_counts_hold(system, parameters, stream):
    model = system(**parameters, random_state=0).partial_fit(*stream)
    assert_sound(model)
    assert model.n_rules in ("auto", model.n_rules_)


@settings(max_examples=60)
@given(SYSTEMS, ANY_SETTINGS, streams(), st.integers(1, 299))
def test_saving_midway_changes_nothing(tmp_path_factory, system, parameters, stream, cut):
    whole = system(**parameters, random_state=0).partial_fit(*stream)
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    system(**parameters, random_state=0).partial_fit(*(part[:cut] for part in stream)).save(path)
    rest = pickle.loads(pickle.dumps(neurolcs.load(path)))
    assert state_of(rest.partial_fit(*(part[cut:] for part in stream))) == state_of(whole)


@settings(max_examples=60)
@given(SYSTEMS, ANY_SETTINGS, streams())
def test_compaction_keeps_every_answer_and_learning_goes_on(system, parameters, stream):
    model = system(**parameters | {"memory_size": 1000}, random_state=0).partial_fit(*stream)
    before, n_rules = model.predict(*stream[:2], return_matched=True), model.n_rules_
    after = model.compact().predict(*stream[:2], return_matched=True)
    assert all(map(np.array_equal, before, after))
    assert model.n_rules_ <= n_rules
    assert_sound(model)
    assert_sound(model.partial_fit(*stream))


@given(SYSTEMS, streams())
def test_the_defaults_predict_the_likeliest_outcome_of_all_they_remember(system, stream):
    model = system(random_state=0)
    for start in range(0, 300, 50):
        model.partial_fit(*(part[start : start + 50] for part in stream))
        assert model._accuracy(*model._learner.remembered()) == 1


def test_the_rules_are_views_of_the_tensors_that_the_kernels_step():
    learner = MCSL.paper(n_rules=50).fit(neurolcs.Maze.named("woods10"), 10)._learner
    rules = learner.rulebase()
    assert isinstance(rules.genes, torch.Tensor)
    assert np.shares_memory(rules.genes.numpy(), learner.rules.genes)
    assert np.shares_memory(rules.fitness.numpy(), learner.rules.traits)
