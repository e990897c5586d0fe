"""What an autoencoder's main rules cover, in the units of the user's table."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurolcs.neural.engine.niches import GENERAL
from neurolcs.reports.embedding import commonest

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

Floats = NDArray[np.float64]
MAIN_RULES = 12
_PERCENTILES, _DEVIATIONS = (10, 90), 1.2816  # the same points of a normal distribution


@dataclass(frozen=True)
class Coverage:
    """K rules, the busiest first, over I columns."""

    names: list[str]  #: (I,)
    rules: NDArray[np.int64]  #: (K,)
    shares: Floats  #: (K,) of all rows
    centre: Floats  #: (K, I)
    low: Floats  #: (K, I), and `high`: the middle 80% of a rule's rows, or a wider estimate
    high: Floats
    mean: Floats  #: (I,), and `deviation`: of all rows
    deviation: Floats
    pictures: dict[str, Floats]  #: (K, I) each: rows that stand for the rules
    general: int | None  #: the rule that matches everything

    def contrast(self) -> Floats:
        """(K, I): how far each centre is from the mean of all rows, in standard deviations."""
        deviation = np.where(self.deviation > 0, self.deviation, np.inf)
        return np.nan_to_num((self.centre - self.mean) / deviation)

    def titles(self) -> list[str]:
        return [f"{rule} (general)" if rule == self.general else str(rule) for rule in self.rules]


def coverage_of_rows(
    model: "YCSAE", rows: Floats, winners: NDArray[np.int64], names: list[str], count: int
) -> Coverage:
    """Measured on `rows`, (n, I), of which each belongs to its rule in `winners`, (n,)."""
    wins = commonest(pd.Series(winners))[:count]
    rules = wins.index.to_numpy()
    niches = [rows[winners == rule] for rule in rules]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        centre = np.array([np.nanmean(niche, 0) for niche in niches])
        mean, deviation = np.nanmean(rows, 0), np.nanstd(rows, 0)
    low, high = np.stack([_percentiles(niche) for niche in niches], axis=1)
    pictures = {
        "A row": np.array([niche[len(niche) // 3] for niche in niches]),
        "Another": np.array([niche[2 * len(niche) // 3] for niche in niches]),
        "Mean": centre,
    }
    general = None
    if model.algorithm != "paper":
        pictures, general = pictures | _ends(model, rules), GENERAL
    shares = wins.to_numpy() / len(rows)
    return Coverage(names, rules, shares, centre, low, high, mean, deviation, pictures, general)


def coverage_of_rules(model: "YCSAE", names: list[str], count: int) -> Coverage:
    """Estimated from each rule's own model of its niche, which needs no data."""
    if model.algorithm == "paper":
        raise ValueError("the paper's rules keep no model of their niches: give the rows too")
    experience, width = (_field(model, name, slice(None)) for name in ("experience", "width"))
    living = np.flatnonzero(width > 0)
    special = living[living != GENERAL] if len(living) > 1 else living
    rules = special[np.argsort(-experience[special], stable=True)[:count]]
    centre, axes, spread, error = (
        _field(model, name, [GENERAL, *rules.tolist()])
        for name in ("centre", "axes", "spread", "error")
    )
    variance = np.einsum("kh,khi->ki", spread, axes**2) + error[:, None] / len(names)
    centre, deviation = centre * model.unit_ + model.offset_, np.sqrt(variance) * model.unit_
    low, high = (centre[1:] + sign * _DEVIATIONS * deviation[1:] for sign in (-1, 1))
    shares = experience[rules] / max(experience[special].sum(), 1e-12)
    pictures = {"Centre": centre[1:], **_ends(model, rules)}
    return Coverage(
        names, rules, shares, centre[1:], low, high, centre[0], deviation[0], pictures, GENERAL
    )


def _percentiles(rows: Floats) -> Floats:
    """(2, I) values that occur in `rows`. `np.nanpercentile` loops over columns in Python."""
    last = np.maximum((~np.isnan(rows)).sum(0) - 1, 0)
    places = np.rint(np.outer(_PERCENTILES, last) / 100).astype(int)
    return np.take_along_axis(np.sort(rows, 0), places, 0)


def _ends(model: "YCSAE", rules: NDArray[np.int64]) -> dict[str, Floats]:
    """What each rule decodes from a low and a high value of its first hidden node."""
    code = np.zeros((len(rules), model.n_components))
    code[:, 0] = _DEVIATIONS * np.sqrt(_field(model, "spread", rules.tolist())[:, 0])
    return {"Node 0 low": model.decode(rules, -code), "Node 0 high": model.decode(rules, code)}


def _field(model: "YCSAE", name: str, rules: Any) -> Floats:
    return model.rules_[name][rules].cpu().double().numpy()
