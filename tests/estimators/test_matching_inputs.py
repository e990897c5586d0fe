"""Columns are matched by their names, and labels to their own rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from neurolcs import YCSAE, LCSClassifier, NeuralAnticipator

X, Y = load_wine(return_X_y=True)
PAIRS, ROWS = TensorDataset(torch.tensor(X), torch.tensor(Y)), TensorDataset(torch.tensor(X))


def reducer(n_components=2):
    return YCSAE(n_components, random_state=0)


def classifier():
    return LCSClassifier(n_nodes=16, random_state=0)


def shuffled(dataset):
    return DataLoader(dataset, 32, shuffle=True, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "labels", [range(2000, 2013), range(13), np.arange(13) / 2, ["total", *range(12)]]
)
def test_columns_named_by_numbers_are_found_in_any_order(labels):
    frame = pd.DataFrame(X, columns=labels).mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model, voter, backwards = reducer().fit(frame), classifier().fit(frame, Y), frame.iloc[:, ::-1]
    np.testing.assert_allclose(model.transform(backwards), model.transform(frame))
    np.testing.assert_allclose(model.impute(backwards), model.impute(frame)[:, ::-1])
    np.testing.assert_allclose(voter.predict_proba(backwards), voter.predict_proba(frame))


def test_other_years_are_refused():
    model = reducer().fit(pd.DataFrame(X, columns=range(2000, 2013)))
    with pytest.raises(ValueError, match="2013"):
        model.transform(pd.DataFrame(X, columns=range(2001, 2014)))


def test_a_world_model_refuses_numbered_columns_in_another_order():
    frame = pd.DataFrame(X[:, :2], columns=[7, 9])
    model = NeuralAnticipator(n_nodes=8, max_steps=200).fit((frame, Y, frame + 1))
    with pytest.raises(ValueError, match="in that order"):
        model.predict(frame[[9, 7]], Y)


@pytest.mark.parametrize("gap", [pd.NA, None, pd.NaT])
@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.ndarray.tolist, pd.DataFrame, lambda cells: iter(np.array_split(cells, 3))],
    ids=["array", "list", "frame", "batches"],
)
def test_any_mark_of_a_missing_object_is_a_gap(gap, convert):
    cells, numbers = X.astype(object), X.copy()
    cells[3, 4], numbers[3, 4] = gap, np.nan
    np.testing.assert_allclose(
        reducer().fit_transform(convert(cells)), reducer().fit_transform(numbers)
    )


def test_a_world_model_names_a_missing_object():
    cells = X.astype(object)
    cells[3, 4] = pd.NA
    with pytest.raises(ValueError, match="observations contains NaN"):
        NeuralAnticipator().fit((cells, Y, X))


def test_a_shuffling_loaders_own_labels_are_learnt_and_scored():
    model = classifier().fit(shuffled(PAIRS))
    assert model.score(shuffled(PAIRS)) == model.score(X, Y) > 0.95
    with pytest.raises(ValueError, match="labels of its own"):
        model.score(shuffled(PAIRS), Y)


@pytest.mark.parametrize(
    "loader",
    [
        lambda: shuffled(PAIRS),
        lambda: shuffled(ROWS),
        lambda: iter(shuffled(ROWS)),
        lambda: DataLoader(ROWS, batch_sampler=BatchSampler(RandomSampler(ROWS), 32, False)),
    ],
    ids=["with labels", "without", "as an iterator", "by its batch sampler"],
)
@pytest.mark.parametrize("model", [classifier(), YCSAE(supervised=True)], ids=repr)
def test_labels_beside_a_shuffling_loader_are_refused(model, loader):
    with pytest.raises(ValueError, match=r"labels of its own|shuffles its rows"):
        model.fit(loader(), Y)


@pytest.mark.parametrize("dataset", [PAIRS, ROWS], ids=["with labels", "without"])
def test_labels_beside_a_loader_in_order_are_used(dataset):
    assert classifier().fit(DataLoader(dataset, 32), Y).score(X, Y) > 0.95


@pytest.mark.parametrize(("rows", "labels"), [("x", "y"), ("image", "label"), ("wine", "Target")])
def test_a_loader_may_yield_dicts(rows, labels):
    records = [{"index": i, labels: Y[i], rows: X[i]} for i in range(len(X))]
    assert classifier().fit(shuffled(records)).score(X, Y) > 0.95
    codes = reducer().fit_transform(DataLoader(records, 32))
    np.testing.assert_allclose(codes, reducer().fit_transform(X))


def test_a_loader_may_yield_a_dict_of_columns():
    frame = pd.DataFrame({"alcohol": X[:, 0], "vineyard": np.array(["u", "v", "w"])[Y]})
    model = classifier().fit(shuffled(frame.assign(label=Y).to_dict("records")))
    assert model.describe_columns().kind.to_dict() == {"alcohol": "number", "vineyard": "category"}
    assert model.score(frame, Y) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_more_components_than_features_says_so(method):
    with pytest.warns(UserWarning, match="n_components=20 is more than the 13 features"):
        getattr(reducer(20), method)(X)
