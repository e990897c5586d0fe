"""Packed tests against their plain meaning, and the demes' bookkeeping."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from neurolcs.estimators.neural.parameters import COMMITTEE
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.demes import Offspring
from neurolcs.neural.supervised.evolution import Evolution
from neurolcs.neural.supervised.examples import Examples, Labelled
from neurolcs.neural.supervised.front_end import FrontEndPlan
from neurolcs.neural.supervised.losses import Classes

CODES = torch.cartesian_prod(torch.arange(256), torch.arange(0, 256, 15)).T.contiguous().byte()
ARCS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 255), st.integers(0, 254)), min_size=1, max_size=6
)


def packed(tests):
    view, first, width = torch.tensor(tests).T
    return arcs.pack(view, first, first + width)


@given(ARCS)
def test_a_condition_matches_the_rows_that_pass_all_its_tests(tests):
    plain = [
        np.isin(CODES[v], np.arange(first, first + width + 1) % 256) for v, first, width in tests
    ]
    tidy = arcs.tidy(packed(tests + tests))
    assert arcs.count(tidy) <= len(set(tests))
    assert arcs.match(tidy[None], CODES)[0].tolist() == np.all(plain, 0).tolist()
    assert (arcs.passes(arcs.opposite(packed(tests)), CODES).numpy() != plain).all()
    assert arcs.passes(arcs.made_to_match(packed(tests), CODES[:, 777]), CODES)[:, 777].all()


def evolution(n_rules):
    x, draws = (
        np.random.default_rng(0).normal(size=(400, 4)).round(1),
        Draws(0, torch.device("cpu")),
    )
    y = np.digitize(x[:, :1] * x[:, 1:2], [-0.3, 0.3]).astype(float)
    examples = Examples.of(
        Labelled(Matrix(x), y, np.ones(400)), Classes(3), FrontEndPlan("auto"), COMMITTEE, draws
    )
    return Evolution(examples, n_rules, COMMITTEE, draws)


def test_scores_stay_the_sum_of_the_matching_rules_through_deletion():
    run = evolution(n_rules=80)
    assert len(list(run.rounds())) > 3
    demes = run.demes
    assert len(demes) == 21
    added = demes.weights.mT @ arcs.match(demes.conditions, run.codes.whole).float()
    torch.testing.assert_close(demes.scores, added, atol=1e-3, rtol=0)


def test_a_more_general_rule_subsumes_one_that_matches_the_same_rows():
    run = evolution(n_rules=None)
    broad, idle, demes = (0, 20, 200), (1, 1, 200), run.demes
    for tests in ([broad, idle], [broad]):
        condition = torch.nn.functional.pad(
            packed(tests), (0, arcs.MOST_TESTS - len(tests)), value=arcs.EMPTY
        )
        ones = torch.ones(4, 1)
        demes = demes.joined_by(
            Offspring(condition.expand(4, 1, -1), ones, ones), run.codes, run.draws
        )
    assert arcs.count(demes.conditions)[:, 1].tolist() == [1] * 4
    assert demes.weights[:, 1].any() and not demes.weights[:, 2].any()
