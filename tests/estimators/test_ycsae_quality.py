"""What YCSAE learns."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from neurolcs import YCSAE


def split(X, y):
    return train_test_split(X, y, test_size=0.25, random_state=0, stratify=y)


X, TEST, Y, Y_TEST = DIGITS = split(*load_digits(return_X_y=True))


def make(n_components=4, **parameters):
    return YCSAE(n_components, random_state=0, **parameters)


def round_trip(reducer, rows, unit=1):
    return np.mean(((reducer.inverse_transform(reducer.transform(rows)) - rows) / unit) ** 2)


def accuracy(reducer, data=DIGITS):
    train, test, y_train, y_test = data
    classifier = KNeighborsClassifier().fit(reducer.transform(train), y_train)
    return classifier.score(reducer.transform(test), y_test)


def noisy_flags():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1600)
    chance = 0.4 + 0.25 * rng.choice([-1, 1], (3, 120)) * (np.arange(120) < 12)
    return (rng.random((1600, 120)) < chance[y]).astype(float), y


@pytest.fixture(scope="module")
def model():
    return make().fit(X)


def test_beats_pca_and_knows_its_specificity(device):
    model = make(device=device).fit(X)
    assert all(tensor.device.type == device for tensor in model.rules_.values())
    error = np.mean((model.decode(*model.encode(TEST)) - TEST) ** 2)
    assert error == pytest.approx(-model.score(TEST))
    assert error < 0.4 * round_trip(PCA(5).fit(X), TEST)
    assert round_trip(model, TEST) < 0.7 * round_trip(PCA(4).fit(X), TEST)
    assert accuracy(model) > 0.95 > 0.9 > accuracy(PCA(4).fit(X))
    specialised = model.match(TEST)[:, 1:]
    assert model.describe_rules().specificity[1:].mean() == pytest.approx(
        1 - specialised.mean(), abs=0.005
    )


def test_the_model_is_under_twice_its_data(model, tmp_path):
    from safetensors.numpy import load_file

    model.save(tmp_path / "model")
    assert sum(array.size for array in load_file(tmp_path / "model").values()) < 2 * X.size


def test_it_stops_by_itself_and_mutation_rates_adapt(model):
    assert 3 * len(X) < model.n_steps_ < 30 * len(X)
    assert model.describe_rules().mutation_rate.nunique() > 10
    assert make(evolve=False).fit(X).describe_rules().mutation_rate.nunique() == 1
    assert make(max_steps=2000).fit(X).n_steps_ == 2000


def test_a_row_far_from_every_niche_still_gets_a_code(model):
    far = np.full((1, 64), 1e6)
    rule, code = model.encode(far)
    assert model.match(far)[0, rule[0]]
    assert 0 <= model.decode(rule, code).min() <= model.decode(rule, code).max() <= 16
    assert np.isfinite(model.transform(far)).all()


@pytest.mark.parametrize("n_components", [1, 2, 8])
@pytest.mark.parametrize(
    "data", [load_wine(return_X_y=True), load_breast_cancer(return_X_y=True), noisy_flags()]
)
def test_is_not_behind_standardised_pca(data, n_components):
    train, test, *_ = data = split(*data)
    pca = make_pipeline(StandardScaler(), PCA(n_components, svd_solver="full")).fit(train)
    model, unit = make(n_components).fit(train), train.std(0)
    error = np.mean(((model.decode(*model.encode(test)) - test) / unit) ** 2)
    assert error <= round_trip(pca, test, unit)
    assert round_trip(model, test, unit) <= 1.05 * round_trip(pca, test, unit)
    assert accuracy(model, data) >= accuracy(pca, data) - 0.02


def test_labels_shape_the_embedding_only_when_supervised():
    parity = np.array(["even", "odd"])[Y % 2], np.array(["even", "odd"])[Y_TEST % 2]
    plain, supervised = (make(1, supervised=s).fit(X, parity[0]) for s in (False, True))
    np.testing.assert_array_equal(plain.transform(TEST), make(1).fit(X).transform(TEST))

    def separation(model):
        return (
            LogisticRegression()
            .fit(model.transform(X), parity[0])
            .score(model.transform(TEST), parity[1])
        )

    assert separation(supervised) > 0.96 > 0.85 > separation(plain)


def test_labels_help_where_neighbours_are_noise():
    """Other columns vary together more than those that tell the class, so they lead the axes."""
    rng = np.random.default_rng(0)
    y, loud = rng.integers(3, size=1600), rng.normal(size=(1600, 4)) @ rng.normal(size=(4, 40))
    data = split(np.c_[2 * np.eye(3)[y], loud] + rng.normal(size=(1600, 43)) * 0.7, y)
    supervised = make(2, supervised=True).fit(data[0], data[2])
    assert accuracy(supervised, data) > accuracy(make(2).fit(data[0]), data) + 0.2


def test_the_niche_code_makes_classes_linear():
    model = make(output="niches").fit(X)
    code = model.transform(TEST)
    assert code.shape == (len(TEST), len(model.get_feature_names_out()))
    assert code.getnnz(1).max() <= 10 * 5
    raw = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y).score(TEST, Y_TEST)
    assert LogisticRegression().fit(model.transform(X), Y).score(code, Y_TEST) > max(raw, 0.97)
    assert round_trip(model, TEST) < 1.1 * -model.score(TEST)


def test_a_target_error_evolves_shorter_codes_and_sheds_rules():
    model = make(16, target_error=0.2).fit(X)
    rule, code = model.encode(TEST)
    widths = model.describe_rules().n_hidden.to_numpy()[rule]
    assert -model.score(TEST) / X.var(0).mean() == pytest.approx(0.2, rel=0.1)
    np.testing.assert_array_equal((code != 0).sum(1), widths)
    assert len(set(widths)) > 3
    assert model.n_rules_ < make(16).fit(X).n_rules_
    fixed = make(round(widths.mean()), n_rules=model.n_rules_).fit(X)
    assert model.score(TEST) > fixed.score(TEST)
    assert model.partial_fit(TEST).describe_rules().n_hidden.min() >= 1


def test_the_ga_moves_rules_to_a_rare_hard_class():
    rng = np.random.default_rng(0)

    def sample(n):
        rare = rng.random(n) < 0.05
        return rng.normal(size=(n, 6)) * np.where(rare, 1, 0.02)[:, None] + 5 * rare[:, None]

    train, test = sample(6000), sample(6000)
    errors = [-make(2, n_rules=100, evolve=e).fit(train).score(test) for e in (True, False)]
    assert errors[0] < 0.6 * errors[1]


def test_rules_learn_without_the_ga():
    model = make(n_rules=20, evolve=False).partial_fit(X[:347])
    error = -model.score(TEST)
    for batch in np.split(X[347:], 10):
        model.partial_fit(batch)
    assert -model.score(TEST) < 0.96 * error


def test_the_ga_follows_drift():
    def second_half(model, error):
        for batch in np.array_split(X[Y < 5], 2):  # enough to fix the rule count
            model.partial_fit(batch)
        batches = np.array_split(X[Y >= 5], 7)
        return np.mean([error(model.partial_fit(batch), TEST[Y_TEST >= 5]) for batch in batches])

    with_ga, without = (
        second_half(make(evolve=e), lambda m, x: -m.score(x)) for e in (True, False)
    )
    assert with_ga < 0.9 * without
    assert with_ga < 0.5 * second_half(IncrementalPCA(4), round_trip)


@pytest.mark.parametrize("n_components", [2, 24])
def test_a_streams_axes_stay_steady(n_components):
    model = make(n_components).partial_fit(X[:347])
    frozen = KNeighborsClassifier().fit(model.transform(X[:347]), Y[:347])
    before, error = frozen.score(model.transform(TEST), Y_TEST), -model.score(TEST)
    points = model.transform(TEST)
    for batch in np.split(X[347:], 10):
        model.partial_fit(batch)
    assert np.abs(model.transform(TEST) - points).mean() < 0.08 * points.std()
    assert frozen.score(model.transform(TEST), Y_TEST) > before - 0.02
    assert -model.score(TEST) < error
    assert accuracy(model.realign(X)) > before


def test_new_classes_get_room_in_the_embedding_and_old_ones_stay():
    old, old_test = Y < 5, Y_TEST < 5
    model = make().fit(X[old])
    frozen = KNeighborsClassifier().fit(model.transform(X[old]), Y[old])
    new = X[~old], TEST[~old_test], Y[~old], Y_TEST[~old_test]
    before = accuracy(model, new)
    for batch in np.array_split(X[~old], 6):
        model.partial_fit(batch)
    assert accuracy(model, new) > before + 0.05
    assert frozen.score(model.transform(TEST[old_test]), Y_TEST[old_test]) > 0.9


def test_a_stream_of_single_rows_learns_its_scale():
    wine = np.random.default_rng(0).permutation(load_wine().data)
    model = make(3)
    for row in wine[:120]:
        model.partial_fit(row[None])
    np.testing.assert_allclose(model.unit_, wine[:108].std(0))
    assert model.n_steps_ == 120
    pca = make_pipeline(StandardScaler(), PCA(3)).fit(wine[:120])
    error = np.mean(((model.decode(*model.encode(wine[120:])) - wine[120:]) / wine.std(0)) ** 2)
    assert error < round_trip(pca, wine[120:], wine.std(0))


def test_missing_values_are_learnt_around_and_imputed(model, device):
    rng = np.random.default_rng(0)
    train, test = (np.where(rng.random(rows.shape) < 0.2, np.nan, rows) for rows in (X, TEST))
    train[0], test[0], gaps = np.nan, np.nan, np.isnan(test)
    gappy = make(device=device).fit(train)
    filled, peer = gappy.impute(test), KNNImputer().fit(train).transform(test)
    np.testing.assert_array_equal(filled[1:][~gaps[1:]], TEST[1:][~gaps[1:]])
    assert np.mean((filled - TEST) ** 2) < np.mean((peer - TEST) ** 2)
    assert -gappy.score(TEST) < 1.2 * -model.score(TEST)
    assert accuracy(gappy, (train, test, Y, Y_TEST)) > 0.9
    with pytest.raises(ValueError, match="NaN in column 0, row 0"):
        YCSAE.paper().fit(train)


def test_unusual_rows_score_low():
    scores = [
        m.fit(X[Y != 8]).score_samples(TEST) for m in (make(), IsolationForest(random_state=0))
    ]
    ours, peer = (roc_auc_score(Y_TEST != 8, score) for score in scores)
    assert ours > max(peer, 0.9)
