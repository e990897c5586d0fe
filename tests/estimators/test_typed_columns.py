"""Categories, flags, dates and amounts, in and out of the neural estimators."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import neurolcs
from neurolcs import YCSAE, LCSClassifier, NeuralAnticipator

KINDS = {
    "id": "unused",
    "size": "number",
    "colour": "category",
    "grade": "category",
    "member": "flag",
    "reply": "flag",
    "joined": "date",
    "day": "date",
    "price": "number",
    "rate": "number",
    "note": "unused",
}
LEVELLED = ["colour", "grade", "member", "reply"]


def customers(count, seed):
    """A table in which every feature tells which of three groups a row is in."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=count)
    days = pd.to_timedelta(300 * group + rng.integers(30, size=count), "D")
    frame = {
        "id": 1000 + np.arange(count),
        "size": 5 * group + rng.normal(size=count),
        "colour": np.array(["red", "green", "PC 17609"])[group],
        "grade": pd.Categorical.from_codes(group, ["low", "middle", "high"], ordered=True),
        "member": group == 1,
        "reply": np.where(group == 2, "yes", "no"),
        "joined": pd.Timestamp("2020-01-01", tz="Europe/Paris") + days,
        "day": (pd.Timestamp("2010-01-01") + days).strftime("%Y-%m-%d"),
        "price": [f"${value:,.2f}" for value in 1000 * group + 100 * rng.random(count)],
        "rate": [f"{value:.1f}%" for value in 30 * group + 5 * rng.random(count)],
        "note": [f"this is note number {i} of the {7 * i} that we keep" for i in range(count)],
    }
    return pd.DataFrame(frame), group


(FRAME, GROUP), (NEW, NEW_GROUP) = customers(400, seed=0), customers(100, seed=1)


def reducer(**parameters):
    return YCSAE(random_state=0, **parameters)


def classifier(**parameters):
    return LCSClassifier(n_nodes=16, random_state=0, **parameters)


def anticipator(**parameters):
    return NeuralAnticipator(n_nodes=16, n_rules=4, max_steps=20_000, random_state=0, **parameters)


def as_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


@pytest.fixture(scope="module")
def model():
    return reducer().fit(FRAME)


def test_each_column_is_described(model):
    described = model.describe_columns()
    assert described.kind.to_dict() == KINDS
    assert "id" in described.detail["id"]
    assert "text" in described.detail["note"]
    assert classifier().fit(FRAME, GROUP).describe_columns().equals(described)


@pytest.mark.parametrize("name", ["colour", "grade", "joined", "day", "price", "rate"])
def test_each_kind_of_column_is_learnt_from(name):
    assert classifier().fit(FRAME[[name]], GROUP).score(NEW[[name]], NEW_GROUP) == 1


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(as_polars, id="Polars"),
        pytest.param(pa.Table.from_pandas, id="Arrow"),
        pytest.param(pd.DataFrame.convert_dtypes, id="nullable"),
        pytest.param(lambda f: f.astype(object), id="objects"),
        pytest.param(lambda f: iter([f[:1], f[1:]]), id="batches"),
        pytest.param(lambda f: f.drop(columns=["id", "note"]), id="only the features"),
        pytest.param(lambda f: f.assign(joined=f.joined.dt.tz_convert("Asia/Tokyo")), id="zone"),
        pytest.param(
            lambda f: f.assign(grade=f.grade.cat.reorder_categories(["high", "low", "middle"])),
            id="levels in another order",
        ),
    ],
)
def test_the_same_table_in_another_form_gets_the_same_codes(model, convert):
    np.testing.assert_allclose(model.transform(convert(NEW)), model.transform(NEW), atol=1e-9)


@pytest.mark.parametrize("convert", [as_polars, pa.Table.from_pandas], ids=["Polars", "Arrow"])
def test_other_frames_can_be_fitted(convert):
    fitted = classifier().fit(convert(FRAME), GROUP)
    assert fitted.describe_columns().kind.to_dict() == KINDS
    assert fitted.score(NEW, NEW_GROUP) == 1


def test_codes_turn_back_into_the_users_own_values(model):
    for rows in (model.decode(*model.encode(NEW)), model.inverse_transform(model.transform(NEW))):
        assert list(rows) == list(NEW)
        pd.testing.assert_frame_equal(rows[LEVELLED], NEW[LEVELLED])
        assert rows.joined.dt.tz == NEW.joined.dt.tz
        assert (rows.joined - NEW.joined).abs().max() < pd.Timedelta(days=100)


def test_impute_fills_gaps_in_kind_and_leaves_the_rest(model):
    frame = NEW.set_axis(np.arange(200, 100, -1))
    gaps = np.random.default_rng(0).random(frame.shape) < 0.15
    filled = model.impute(gappy := frame.mask(gaps))
    pd.testing.assert_frame_equal(filled.mask(gaps), gappy)
    assert filled.drop(columns=["id", "note"]).notna().all(axis=None)
    assert (filled[LEVELLED] == frame[LEVELLED]).to_numpy().mean() > 0.99
    assert (filled.joined - frame.joined).abs().max() < pd.Timedelta(days=100)
    assert filled.price.str.fullmatch(r"\$[\d,]+\.\d\d").all()


def test_an_unseen_level_is_placed_by_its_other_columns_and_is_unusual(model):
    pink = NEW.assign(colour="pink")
    groups = KNeighborsClassifier().fit(model.transform(FRAME), GROUP)
    assert groups.score(model.transform(pink), NEW_GROUP) > 0.95
    assert model.score_samples(pink).max() < model.score_samples(NEW).min()
    assert (model.impute(pink).colour == "pink").all()


@pytest.mark.parametrize("n_levels", [30, 2000])
def test_many_levels_do_not_outweigh_a_number(n_levels):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    shop = pd.Categorical(rng.integers(n_levels, size=5000))
    frame = pd.DataFrame({"size": 6 * y + rng.normal(size=5000), "shop": shop})
    fitted = reducer(n_components=1, n_rules=16, max_steps=10_000).fit(frame[:4000])
    assert fitted.describe_columns().kind["shop"] == "category"
    codes = fitted.transform(frame)
    assert KNeighborsClassifier().fit(codes[:4000], y[:4000]).score(codes[4000:], y[4000:]) > 0.97


def test_a_stray_word_among_numbers_is_named():
    frame = FRAME.astype({"size": object})
    frame.loc[7, "size"] = "oops"
    with pytest.raises(ValueError, match="row 7, column 'size' holds 'oops'"):
        reducer().fit(frame)


@pytest.mark.parametrize("build", [reducer, classifier])
def test_kinds_can_be_overridden_and_are_saved(build, tmp_path):
    wishes = {"id": "number", "colour": "unused", "member": "category"}
    fitted = clone(build(column_kinds=wishes)).fit(FRAME, GROUP)
    fitted.save(tmp_path / "model")
    for twin in (neurolcs.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert twin.describe_columns().kind.to_dict() == KINDS | wishes
        assert twin.column_kinds == wishes
        method = "transform" if build is reducer else "predict_proba"
        np.testing.assert_array_equal(
            getattr(twin, method)(NEW.assign(colour="pink")), getattr(fitted, method)(NEW)
        )


def test_a_loaded_model_gives_back_the_same_values(model, tmp_path):
    model.save(tmp_path / "model")
    code = model.encode(NEW)
    pd.testing.assert_frame_equal(
        neurolcs.load(tmp_path / "model").decode(*code), model.decode(*code)
    )


def test_a_pipeline_passes_frames_along():
    pipeline = make_pipeline(reducer(), classifier()).set_output(transform="pandas")
    assert pipeline.fit(FRAME, GROUP).score(NEW, NEW_GROUP) == 1
    codes = pipeline[0].transform(NEW[::-1])
    assert list(codes) == ["ycsae0", "ycsae1"]
    assert codes.index.equals(NEW.index[::-1])


def test_a_stream_that_starts_with_one_row_finds_the_kinds(tmp_path):
    streamed = classifier()
    for rows in np.split(np.arange(400), [1, 3, 40, 100, 200]):
        streamed.partial_fit(FRAME.iloc[rows], GROUP[rows], classes=[0, 1, 2])
        streamed.save(tmp_path / "model")
        streamed = neurolcs.load(tmp_path / "model")
    assert streamed.describe_columns().kind.to_dict() == KINDS
    assert streamed.score(NEW, NEW_GROUP) == 1


@pytest.fixture(scope="module")
def walks():
    """Each step takes a day and flips a lamp, and "go" moves on to the next room."""
    rng, rooms = np.random.default_rng(0), np.array(["hall", "den", "loft"])
    room, goes = rng.integers(3, size=1000), rng.random(1000) < 0.5
    x, lamp = rng.normal(size=1000), rng.random(1000) < 0.5
    day = pd.Timestamp("2021-01-01", tz="UTC") + pd.to_timedelta(rng.integers(999, size=1000), "D")
    day = day.as_unit("us")  # as pandas 3 has it already
    before = pd.DataFrame({"x": x, "room": rooms[room], "day": day, "lamp": lamp})
    later = (day + pd.Timedelta(days=1)).as_unit("us")
    after = before.assign(x=x + goes, room=rooms[(room + goes) % 3], day=later, lamp=~lamp)
    return before, np.where(goes, "go", "stay"), after


def test_a_world_model_predicts_categories_flags_and_dates(walks, tmp_path):
    before, actions, after = walks
    anticipator().fit(walks).save(tmp_path / "model")
    loaded = neurolcs.load(tmp_path / "model")
    assert loaded.describe_columns().kind.tolist() == [
        "number",
        "category",
        "date",
        "flag",
        "category",
    ]
    pd.testing.assert_frame_equal(loaded.predict(before, actions), after, atol=0.1)
    assert loaded.score((pa.Table.from_pandas(before), actions, after)) == loaded.score(walks)
    start = before[before.room == "hall"].iloc[0]
    assert loaded.rollout(start, ["go", "stay", "go"])[:, 1].tolist() == ["den", "den", "loft"]


def test_a_world_model_names_next_observations_in_another_order(walks):
    before, actions, after = walks
    with pytest.raises(ValueError, match="next_observations must have the columns"):
        anticipator().fit((before, actions, after.iloc[:, ::-1]))
