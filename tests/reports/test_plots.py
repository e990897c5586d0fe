"""The plots, on axes of the caller's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from neurolcs import YCSAE, reports
from neurolcs.data.frames import read_frame
from neurolcs.data.wording import cell, number
from neurolcs.reports.coverage import coverage_of_rules

RANDOM = np.random.default_rng(0)


@pytest.fixture
def axes():
    return Figure().subplots()


@pytest.mark.parametrize(
    ("labels", "n_tags", "has_colour_bar"),
    [
        (None, 0, False),
        (["a", "", None, "b"] * 750, 2, False),
        ([f"id{n}" for n in range(3000)], 20, False),
        (np.arange(3000) % 26, 20, False),
        (np.r_[np.nan, RANDOM.normal(size=2999)], 0, True),
    ],
    ids=["none", "gaps", "thousands", "numbered classes", "measurements"],
)
def test_every_point_is_drawn_whatever_the_labels(axes, labels, n_tags, has_colour_bar):
    reports.plot_embedding(axes, RANDOM.normal(size=(3000, 2)), labels)
    assert np.ma.count(axes.collections[0].get_offsets()) == 6000
    assert (len(names_on(axes)), len(axes.figure.axes)) == (n_tags, 1 + has_colour_bar)


def names_on(axes):
    legend = axes.get_legend()
    return [text.get_text() for text in [*axes.texts, *(legend.get_texts() if legend else ())]]


def test_an_outlier_squeezes_neither_the_points_nor_their_colours(axes):
    points, labels = RANDOM.normal(size=(200, 2)), RANDOM.normal(size=200)
    points[0], labels[1] = (1e6, -1e6), 1e6
    reports.plot_embedding(axes, points, labels)
    dots = axes.collections[0]
    assert np.abs([*axes.get_xlim(), *axes.get_ylim(), *dots.get_clim()]).max() < 6
    np.testing.assert_array_equal(dots.get_offsets()[1:], points[1:])
    assert axes.get_xlim()[1] > dots.get_offsets()[0, 0] > points[1:, 0].max()
    assert axes.get_xlabel() == "1 far point drawn at the edge"


@pytest.mark.parametrize(
    ("gap", "name", "tagged"),
    [(20, "", True), (0, "", False), (20, "a name that is very long", False)],
    ids=["apart", "mixed", "touching"],
)
def test_labels_get_tags_only_where_those_are_clear(axes, gap, name, tagged):
    classes = np.arange(600) % 6
    points = RANDOM.normal(size=(600, 2)) + np.outer(classes, [gap, 0])
    reports.plot_embedding(axes, points, [f"{number}{name}" for number in classes])
    assert [text[0] for text in names_on(axes)] == list("012345")
    assert (len(axes.texts), axes.get_legend() is None) == (6 * tagged, tagged)


def test_the_tags_of_rules_never_cover_each_other(axes):
    reports.plot_embedding(axes, RANDOM.normal(size=(3000, 2)), np.arange(3000) % 12, cycle=True)
    boxes = [tag.get_window_extent() for tag in axes.texts]
    assert boxes
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_one_component_is_not_parted_by_the_rows_order(axes):
    reports.plot_embedding(axes, np.arange(500.0)[:, None])
    assert abs(np.corrcoef(axes.collections[0].get_offsets().T)[0, 1]) < 0.2


def test_rules_estimate_their_niches_in_the_users_units(axes):
    far = np.arange(600) % 3 == 0
    X = np.random.default_rng(0).normal(size=(600, 3)) + 20 * far[:, None]
    X = pd.DataFrame(X * [100, 1, 1] + [5000, 0, 0], columns=["cost", "b", "c"])
    model = YCSAE(1, n_rules=5, random_state=0, device="cpu").fit(X)
    coverage, winners = coverage_of_rules(model, 2), model.encode(X)[0]
    assert 0 not in coverage.rules
    assert coverage.usual[0, 0] == pytest.approx(X.cost.mean(), abs=100)
    for rule, low, high in zip(coverage.rules, coverage.low[1:], coverage.high[1:], strict=True):
        assert X.cost[winners == rule].between(low[0], high[0]).mean() > 0.7
        assert high[0] - low[0] < 2000  # which is how far apart the two groups are
    reports.plot_rules(axes, model, X, count=2)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(X)
    busiest = X.cost[winners == np.bincount(winners).argmax()].quantile(0.5, "nearest")
    assert float(axes.texts[1].get_text().replace(",", "")) == pytest.approx(busiest, abs=5)


def test_a_long_log_is_averaged(axes):
    log = [{"step": step, "error": step % 2} for step in range(4000)]
    reports.plot_curves(axes, log, ["error", "absent"])
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0.5] * 1000]


@pytest.mark.parametrize("values", [[0.0] * 3, [0.3] * 3, [1, 2, 2], [1e-30, 1, 1e9]])
def test_histograms_count_every_value(axes, values):
    reports.plot_rule_statistic(axes, pd.DataFrame({"error": values}), "error")
    reports.plot_errors(axes, {"a": [*values, np.nan]})
    assert [steps.get_data().values.sum() for steps in axes.patches] == [3, 3]


def test_an_outlier_squeezes_no_histogram(axes):
    errors = np.r_[1e-9, RANDOM.uniform(1, 2, 500), 1e3]
    reports.plot_rule_statistic(axes, pd.DataFrame({"error": errors}), "error")
    assert axes.get_xlabel() == "error (2 far rules at the edge)"
    reports.plot_errors(axes, {"a": errors[:-1]})
    rules, rows = (steps.get_data() for steps in axes.patches)
    assert (rules.edges[-1] < 3, rows.edges[0] > 0.01) == (True, True)


@pytest.mark.parametrize("shape", [(2, 6), (2, 2, 3)])
def test_a_missing_pixel_is_marked(axes, shape):
    reports.plot_pictures(axes, {"row": np.r_[np.nan, np.arange(11.0)][None]}, shape)
    image = axes.images[0]
    red, green, *_ = image.to_rgba(image.get_array())[1, 1]
    assert red > green > 0


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (0.012345, 0, "0.0123"),
        (1e9 + 0.25, 1, "1,000,000,000.25"),
        (-1e-4, 1, "0"),
        (2005, 8, "2005"),
        (3e-12, 0, "3e-12"),
    ],
)
def test_numbers_keep_the_figures_that_matter(value, spread, text):
    assert number(value, spread) == text


@pytest.mark.parametrize(
    "cells",
    [
        ["Mar-2018", "Jan-2019"],
        ["31.01.2024", "01.02.2024"],
        ["no", "yes"],
        ["12%", "7.5%"],
        ["$5", "$12,000"],
        ["7 EUR", "9 EUR"],
        ["cook", "nurse"],
    ],
)
def test_values_are_shown_as_the_user_wrote_them(cells):
    table = read_frame(pd.DataFrame({"a": cells * 2}))
    assert [cell(value, table.features[0]) for value in table.values[:2, 0]] == cells


def test_a_photograph_is_no_negative_and_ink_is_dark(axes):
    photograph = np.arange(12.0)
    for row, brightness in [(photograph, 1), (np.maximum(photograph, 6), 0)]:
        reports.plot_pictures(axes, {"row": row[None]}, (3, 4))
        image = axes.images[-1]
        assert image.to_rgba(image.get_array())[3, 4, 0] == brightness  # of the highest pixel
