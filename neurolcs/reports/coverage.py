"""What an autoencoder's main rules cover, in the units of the user's table."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import erf

from neurolcs.data.columns import Column, used
from neurolcs.reports.embedding import commonest

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

Floats = NDArray[np.floating[Any]]
MAIN_RULES = 12
ALL_ROWS = 0  #: the first group of a `Coverage`
TELLING = 0.2  #: the least contrast that sets a rule apart: a lower one names more chance traits
_PERCENTILES, _DEVIATIONS = (10, 50, 90), 1.2816  # the same ends of a normal distribution


@dataclass(frozen=True)
class Coverage:
    """K rules, the busiest first, over I features. The K + 1 groups are all rows, then the rules.

    A number's or a date's contrast is the chance that a row of the group lies above a random row,
    less the chance that it lies below (Cliff's delta). A category's or a flag's is its usual
    level's share in the group, less that in all rows. So no row counts for more than its share,
    however wild its value is.
    """

    features: list[Column]  #: (I,)
    rules: NDArray[np.int64]  #: (K,)
    shares: Floats  #: (K,) of all rows
    n_general: int  #: how many of the model's first rules match everything
    low: Floats  #: (K + 1, I), and `high`: the middle 80% of a group's rows, or a wider estimate
    usual: Floats  #: (K + 1, I) the median, or the level that marks the group; NaN if none does
    high: Floats
    level_share: Floats  #: (K + 1, I) the share of that level
    contrast: Floats  #: (K + 1, I), from -1 to 1
    pictures: dict[str, Floats]  #: (K, I) each: rows that stand for the rules, if they are images

    @property
    def spread(self) -> Floats:
        """(I,): as `spread_of` all rows."""
        return _spread(self.low[ALL_ROWS], self.high[ALL_ROWS])

    def titles(self) -> list[str]:
        return [f"{rule} (general)" if rule < self.n_general else str(rule) for rule in self.rules]


def coverage_of_rows(
    model: "YCSAE", rows: Floats, winners: NDArray[np.int64], count: int
) -> Coverage:
    """Measured on `rows`, (n, I), of which each belongs to its rule in `winners`, (n,)."""
    wins, features = commonest(pd.Series(winners))[:count], used(model.columns_)
    rules = wins.index.to_numpy()
    groups = [np.ones(len(rows), bool), *(winners == rule for rule in rules)]
    ranges = np.stack([_percentiles(rows[group]) for group in groups], axis=1)
    is_scarce = np.array([(~np.isnan(rows[group])).mean(0) < TELLING for group in groups[1:]])
    ranges[:, 1:][:, is_scarce] = np.nan  # a few cells among gaps don't speak for a rule
    ranks = pd.DataFrame(rows).rank()
    above = ((2 * ranks - 1) / ranks.count() - 1).fillna(0).to_numpy()  # a gap is on neither side
    contrast = np.array([above[group].mean(0) for group in groups])
    level_shares = {
        j: np.array([_shares(rows[group, j], len(column.levels)) for group in groups])
        for j, column in enumerate(features)
        if column.levels
    }
    pictures = {}
    if model.image_shape_:
        niches = [rows[group] for group in groups[1:]]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
            pictures = {
                "A row": np.array([niche[len(niche) // 3] for niche in niches]),
                "Another": np.array([niche[2 * len(niche) // 3] for niche in niches]),
                "Mean": np.array([np.nanmean(niche, 0) for niche in niches]),
            }
    shares = wins.to_numpy() / len(rows)
    return _coverage(model, rules, shares, ranges, contrast, level_shares, pictures)


def coverage_of_rules(model: "YCSAE", count: int) -> Coverage:
    """Estimated from each rule's own model of its niche, which needs no data."""
    if (niches := model.niche_models_) is None:
        raise ValueError("the paper's rules keep no model of their niches: give the rows too")
    experience, scaling = model.describe_rules()["experience"], model.scaling_
    if len(experience) > model.n_general_:
        experience = experience.iloc[model.n_general_ :]
    busiest = experience.nlargest(count)
    rules, shares = busiest.index.to_numpy(), busiest.to_numpy() / max(experience.sum(), 1e-12)
    groups = [0, *rules.tolist()]  # the first rule is general, so its niche is all rows
    centre, variance = niches.centre[groups].cpu().double(), niches.variance[groups].cpu().double()
    steps = (sign * _DEVIATIONS * variance.sqrt() for sign in (-1, 0, 1))
    ranges = np.stack([scaling.undo(centre + step).numpy() for step in steps])
    # Cliff's delta between two normal distributions.
    apart = (centre - centre[ALL_ROWS]) / (2 * (variance + variance[ALL_ROWS])).sqrt()
    contrast, n_numbers = np.zeros_like(ranges[0]), len(scaling.numbers)
    contrast[:, scaling.numbers] = erf(apart[:, :n_numbers].nan_to_num().numpy())

    levels, level_shares = scaling.levels, {}
    estimates = (centre[:, n_numbers:] + levels.share).clamp(0, 1)
    for j, column in enumerate(used(model.columns_)):
        if column.kind == "flag":
            true = ranges[1, :, j].clip(0, 1)
            level_shares[j] = np.column_stack([1 - true, true])
        elif column.levels:
            own = (levels.column == j) & (levels.place >= 0)
            table = torch.zeros(len(groups), len(column.levels), dtype=torch.float64)
            level_shares[j] = table.index_copy(
                1, levels.place[own].long(), estimates[:, own]
            ).numpy()
    pictures = {"Centre": ranges[1, 1:].copy()} if model.image_shape_ else {}
    return _coverage(model, rules, shares, ranges, contrast, level_shares, pictures)


def spread_of(rows: Floats) -> Floats:
    """(I,): each column's standard deviation, going by its middle 80% so as to ignore outliers."""
    low, _, high = _percentiles(rows)
    return _spread(low, high)


def _spread(low: Floats, high: Floats) -> Floats:
    return (high - low) / (2 * _DEVIATIONS)


def _coverage(
    model: "YCSAE",
    rules: NDArray[np.int64],
    shares: Floats,
    ranges: Floats,
    contrast: Floats,
    level_shares: dict[int, Floats],
    pictures: dict[str, Floats],
) -> Coverage:
    """`level_shares` has, for each category or flag, (K + 1, L): its levels' shares by group.

    A group is marked by the level that it has most in excess, or failing that by its commonest.
    """
    low, usual, high = ranges
    level_share, groups = np.full_like(usual, np.nan), np.arange(len(usual))
    for j, table in level_shares.items():
        excess = table - table[ALL_ROWS]
        level = np.where(excess.max(1) >= TELLING, excess.argmax(1), table.argmax(1))
        level_share[:, j], contrast[:, j] = table[groups, level], excess[groups, level]
        usual[:, j] = np.where(level_share[:, j] >= TELLING, level, np.nan)
    return Coverage(
        features=used(model.columns_),
        rules=rules,
        shares=shares,
        n_general=model.n_general_,
        low=low,
        usual=usual,
        high=high,
        level_share=level_share,
        contrast=contrast,
        pictures=pictures and pictures | _ends(model, rules),
    )


def _shares(places: Floats, n_levels: int) -> Floats:
    """The share of the cells that has each level. Gaps and unseen values have none."""
    return np.bincount(places[places >= 0].astype(int), minlength=n_levels) / len(places)


def _percentiles(rows: Floats) -> Floats:
    """(3, I) values that occur in `rows`. `np.nanpercentile` loops over columns in Python."""
    last = np.maximum((~np.isnan(rows)).sum(0) - 1, 0)
    places = np.rint(np.outer(_PERCENTILES, last) / 100).astype(int)
    return np.take_along_axis(np.sort(rows, 0), places, 0)


def _ends(model: "YCSAE", rules: NDArray[np.int64]) -> dict[str, Floats]:
    """What each rule decodes from a low and a high value of its first hidden node."""
    if (niches := model.niche_models_) is None:
        return {}
    code = np.zeros((len(rules), model.n_components))
    code[:, 0] = _DEVIATIONS * niches.first_node.cpu().numpy()[rules]
    low, high = (model.decode_values(rules, sign * code) for sign in (-1, 1))
    return {"Node 0 low": low, "Node 0 high": high}
