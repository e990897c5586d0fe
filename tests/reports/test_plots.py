"""The plots, on axes of the caller's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from neurolcs import YCSAE, reports
from neurolcs.reports.coverage import coverage_of_rules
from neurolcs.reports.text import number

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
    assert (len(axes.texts), len(axes.figure.axes)) == (n_tags, 1 + has_colour_bar)


def test_one_component_is_not_parted_by_the_rows_order(axes):
    reports.plot_embedding(axes, np.arange(500.0)[:, None])
    assert abs(np.corrcoef(axes.collections[0].get_offsets().T)[0, 1]) < 0.2


def test_rules_estimate_their_niches_in_the_users_units(axes):
    far = np.arange(600) % 3 == 0
    X = RANDOM.normal(size=(600, 3)) + 20 * far[:, None]
    X = pd.DataFrame(X * [100, 1, 1] + [5000, 0, 0], columns=["cost", "b", "c"])
    model = YCSAE(1, n_rules=5, random_state=0, device="cpu").fit(X)
    coverage, winners = coverage_of_rules(model, list(X), 2), model.encode(X)[0]
    assert 0 not in coverage.rules
    assert coverage.mean[0] == pytest.approx(X.cost.mean(), abs=100)
    for rule, low, high in zip(coverage.rules, coverage.low, coverage.high, strict=True):
        assert X.cost[winners == rule].between(low[0], high[0]).mean() > 0.7
        assert high[0] - low[0] < 1000  # the two groups are 2,000 apart
    reports.plot_rules(axes, model, X, count=2)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(X)
    busiest = X.cost[winners == np.bincount(winners).argmax()].mean()
    assert float(axes.texts[1].get_text().replace(",", "")) == pytest.approx(busiest, abs=1)


def test_a_long_log_is_averaged(axes):
    log = [{"step": step, "error": step % 2} for step in range(4000)]
    reports.plot_curves(axes, log, ["error", "absent"])
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0.5] * 1000]


@pytest.mark.parametrize("values", [[0.0] * 3, [0.3] * 3, [1, 2, 2], [1e-30, 1, 1e9]])
def test_histograms_count_every_value(axes, values):
    reports.plot_rule_statistic(axes, pd.DataFrame({"error": values}), "error")
    reports.plot_errors(axes, {"a": [*values, np.nan]})
    assert [steps.get_data().values.sum() for steps in axes.patches] == [3, 3]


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
        (3e-12, 0, "3e-12"),
    ],
)
def test_numbers_keep_the_figures_that_matter(value, spread, text):
    assert number(value, spread) == text
