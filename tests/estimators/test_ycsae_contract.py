"""YCSAE as a scikit-learn estimator: checks, containers, seeds, state and bad input."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks
from torch.utils.data import DataLoader, TensorDataset

from neurolcs import YCSAE

X, Y = (part[:400] for part in load_digits(return_X_y=True))
X32 = X.astype(np.float32)


def make(**parameters):
    return YCSAE(**{"n_components": 3, "random_state": 0, "device": "cpu", **parameters})


def same(one, other):
    return all(torch.equal(tensor, other.rules_[name]) for name, tensor in one.rules_.items())


@pytest.fixture(scope="module")
def model():
    return make().fit(X)


@checks.parametrize_with_checks(
    [
        YCSAE(),
        YCSAE(supervised=True, max_steps=200),
        YCSAE(output="niches", max_steps=200),
        YCSAE.paper(n_rules=20, max_steps=60),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
        checks.check_dataframe_column_names_consistency,
    ],
)
def test_feature_names_and_set_output(check):
    check("YCSAE", YCSAE())


def test_grid_search_in_two_processes_keeps_each_fits_log(tmp_path):
    pipeline = make_pipeline(make(log_dir=tmp_path), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"ycsae__n_components": [1, 6]}, cv=2, n_jobs=2).fit(X, Y)
    assert search.best_params_ == {"ycsae__n_components": 6}
    assert len(list(tmp_path.rglob("metrics.jsonl"))) == 5
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(copy.predict(X), search.predict(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float16),
        np.asfortranarray,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: torch.tensor(X, dtype=torch.bfloat16, requires_grad=True),
        sparse.csc_array,
        np.ndarray.tolist,
        lambda X: DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), 64),
        lambda X: iter(np.array_split(X, 3)),
        lambda X: iter([sparse.csr_array(X[:2]), X[2:4].tolist(), X[4:]]),
    ],
)
def test_the_same_values_in_any_container_give_the_same_model(model, convert):
    other = make().fit(convert(X))
    assert same(model, other)
    np.testing.assert_allclose(other.transform(convert(X)), model.transform(X), atol=2e-3)


def test_a_memory_map_is_read_in_place(model, tmp_path, monkeypatch):
    monkeypatch.setattr("neurolcs.neural.inputs.rows._CPU_RESIDENT", 0)
    np.save(tmp_path / "X.npy", X32)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert same(model, make().fit(mapped))


@pytest.mark.parametrize("build", [make, lambda **p: YCSAE.paper(n_rules=30, max_steps=300, **p)])
def test_seeds_repeat_and_touch_no_global_state(build):
    def states():
        return torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()  # noqa: NPY002

    before = states()
    seeds = (1, np.int64(1), 1 + 2**32, None)
    fits = [build(random_state=seed, device="cpu").fit(X[:100]) for seed in seeds]
    assert [same(fits[0], fit) for fit in fits[1:]] == [True, False, False]
    assert states() == before


def test_torchs_default_dtype_makes_no_difference(model):
    torch.set_default_dtype(torch.float64)
    try:
        other = make().fit(X)
        np.testing.assert_array_equal(other.transform(X32), model.transform(X32))
        YCSAE.paper(n_rules=20, max_steps=100).fit(X).transform(X32)
        make(target_error=0.4, supervised=True).fit(np.where(X == 3, np.nan, X), Y).partial_fit(
            X, Y
        )
    finally:
        torch.set_default_dtype(torch.float32)


def test_inference_changes_no_state_and_ignores_the_batch(model):
    before = pickle.dumps(model)
    gaps = np.where(X == 5, np.nan, X)[:40]
    for method in (
        model.transform,
        model.score_samples,
        model.impute,
        lambda X: model.encode(X)[1],
    ):
        for rows in (X[:40], gaps):
            alone = np.concatenate([method(row[None]) for row in rows])
            np.testing.assert_allclose(alone, method(rows), atol=1e-8)
    rules = model.describe_rules()
    rules.iloc[:] = 0
    assert pickle.dumps(model) == before


def test_more_components_than_columns_are_zero():
    iris = load_iris().data
    model = make(n_components=6).fit(iris)
    assert not model.transform(iris)[:, 4:].any()
    np.testing.assert_allclose(model.decode(*model.encode(iris)), iris, atol=1e-4)
    np.testing.assert_allclose(model.inverse_transform(model.transform(iris)), iris, atol=1e-4)


@pytest.mark.parametrize(
    "bad",
    [
        {"n_components": 0},
        {"n_components": 2.5},
        {"n_rules": "many"},
        {"n_rules": 10**9},
        {"scale": "minmax"},
        {"output": None},
        {"evolve": "no"},
        {"target_error": 1.5},
        {"mutation_rate": float("nan")},
        {"batch_size": True},
        {"device": "abacus"},
        {"device": "cuda:99"},
        {"random_state": -1},
        {"image_shape": (7, 7)},
        {"log_dir": 3},
        {"distributed": True},
        {"supervised": True, "algorithm": "paper"},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make(**bad).fit(X, Y)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform"])
@pytest.mark.parametrize("value", [np.inf, -1e200, "word"])
def test_a_bad_cell_is_named_and_the_model_is_kept(method, value):
    frame = pd.DataFrame(X).add_prefix("p")
    model = make().fit(frame[:100])
    before, bad = pickle.dumps(model), frame.astype({"p9": type(value)})
    bad.loc[399, "p9"] = value
    with pytest.raises(ValueError, match="column 'p9'"):
        getattr(model, method)(bad)
    assert pickle.dumps(model) == before


def test_bad_codes_are_refused(model):
    rule, code = model.encode(X)
    with pytest.raises(ValueError, match="whole numbers from 0"):
        model.decode(rule - 1000, code)
    with pytest.raises(ValueError, match="rule must have shape"):
        model.decode(rule[1:], code)
    with pytest.raises(ValueError, match="must have 3 columns"):
        model.inverse_transform(code[:, :2])
    with pytest.raises(ValueError, match="n_components can't change"):
        clone(model).partial_fit(X).set_params(n_components=4).partial_fit(X)


@pytest.mark.parametrize("algorithm", ["default", "paper"])
def test_a_request_that_cannot_fit_is_refused_with_its_size(algorithm):
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB.*lower n_rules"):
        make(n_rules=10**6, n_components=500, algorithm=algorithm).fit(np.eye(600))


def test_neither_gymnasium_nor_numba_is_imported():
    code = (
        "import sys, neurolcs, experiments.gpu_check;"
        "neurolcs.YCSAE().fit([[1, 2], [3, 5]]);"
        "print({'gymnasium', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_batches_keep_their_column_names_and_are_read_once(model):
    frame = pd.DataFrame(X).add_prefix("p").astype("Float64")
    named = make()
    np.testing.assert_allclose(
        named.fit_transform(iter([frame[:99], frame[99:]])), model.transform(X)
    )
    assert list(named.feature_names_in_) == list(frame)
    for batches, cause in [
        ([frame, frame.iloc[:, ::-1]], "first one's columns"),
        (X, "table of rows"),
        ([], "no rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make().fit(iter(batches))


def test_labels_may_be_unknown_or_measurements(model):
    unlabelled = make(supervised=True).fit_transform(X, [None] * len(X))
    assert np.array_equal(unlabelled, model.transform(X))
    prices = (X[:, 20] * 1000 + np.arange(len(X))).astype(int)
    points = make(n_components=1, supervised=True).fit_transform(X, prices)
    assert abs(np.corrcoef(points[:, 0], prices)[0, 1]) > 0.7


def test_a_streams_first_labels_mean_the_same_in_every_call():
    names = np.array(list("abcdefghij"))[Y]
    whole, pieces = make(supervised=True).partial_fit(X[:32], names[:32]), make(supervised=True)
    for rows in np.split(np.arange(32), 8):
        pieces.partial_fit(X[rows], names[rows])
    np.testing.assert_array_equal(pieces.transform(X), whole.transform(X))
