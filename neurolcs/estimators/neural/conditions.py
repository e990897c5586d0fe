"""Rules' conditions in the user's own column names, units and categories."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from neurolcs.data.columns import Column
from neurolcs.data.wording import cell
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.bins import BEFORE_LEVELS
from neurolcs.neural.supervised.members import Member
from neurolcs.neural.supervised.regions import RegionRules
from neurolcs.neural.supervised.rulebook import Rulebook

Mask = NDArray[np.bool_]
_NAMED = 3  # columns, for a rule that uses them all
_EXACT = 1e-11  # of a threshold: the least step that its figures show


def conditions_of(member: Member, features: Sequence[Column], scaling: Scaling) -> list[str]:
    """A text for each of the member's rules."""
    if isinstance(member, Rulebook):
        return _tests(member, features, scaling)
    main = member.importance.cpu().topk(min(_NAMED, len(features)))
    names = ", ".join(features[j].name for j in main.indices[main.values > 0].tolist())
    mostly = f", mostly of {names}" if names else ""
    if isinstance(member, RegionRules):
        return [f"any row, by a network{mostly}"] + [f"a region{mostly}"] * (len(member) - 1)
    return [f"any row, by a linear model{mostly}"]


def _tests(rulebook: Rulebook, features: Sequence[Column], scaling: Scaling) -> list[str]:
    bins, texts = rulebook.bins, []
    known: dict[tuple[int, ...], str] = {}
    owners = bins.column.tolist()

    def spelled(tests: tuple[int, ...]) -> str:
        """`tests` are all on one view."""
        view, column = tests[0] >> 16, features[owners[tests[0] >> 16]]
        passes = np.all([bins.passed_by(test) for test in tests], 0)
        if view >= bins.n_numbers:
            text, usual = _levels(passes[1 : BEFORE_LEVELS + len(column.levels)], column), passes[1]
            has_gaps = (
                bins.tables[view - bins.n_numbers, 0] != bins.tables[view - bins.n_numbers, 1]
            )
        else:
            ends, has_gaps = scaling.span[:, owners[view]].tolist(), bins.fill[view] == 0
            text, usual = _numbers(passes[1:], bins.edges[view].tolist(), ends, column), False
        return _with_gaps(text, column.name, bool(passes[0]), bool(usual)) if has_gaps else text

    for condition in rulebook.conditions.tolist():
        by_view: dict[int, tuple[int, ...]] = {}
        for test in condition:
            if test != arcs.EMPTY:
                by_view[test >> 16] = (*by_view.get(test >> 16, ()), test)
        groups = [by_view[view] for view in sorted(by_view, key=owners.__getitem__)]
        known |= {tests: spelled(tests) for tests in groups if tests not in known}
        parts = [known[tests] for tests in groups if known[tests] != _ALL]
        texts.append(" and ".join(parts) or "any row")
    return texts


_ALL, _NONE = "any value", "no value"


def _with_gaps(text: str, name: str, gaps_pass: bool, reads_as_passing: bool) -> str:
    """A gap fails a comparison, and passes "not in", unless the text says otherwise."""
    if text in (_ALL, _NONE):
        exceptions = {(_ALL, False): f"{name} is not missing", (_NONE, True): f"{name} is missing"}
        return exceptions.get((text, gaps_pass), text)
    if gaps_pass == reads_as_passing:
        return text
    return f"({text} or missing)" if gaps_pass else f"{text} and {name} is not missing"


def _levels(passes: Mask, column: Column) -> str:
    """`passes` begins with the verdict on a level that the fit never saw."""
    listed = sorted(str(column.levels[j]).strip() for j in np.flatnonzero(passes[1:] != passes[0]))
    if not listed:
        return _ALL if passes[0] else _NONE
    if len(column.levels) == 2:
        return f"{column.name} = {str(column.levels[int(passes[2])]).strip()}"
    if len(listed) == 1:
        return f"{column.name} {'!=' if passes[0] else '='} {listed[0]}"
    return f"{column.name} {'not in' if passes[0] else 'in'} {{{', '.join(listed)}}}"


def _numbers(passes: Mask, edges: list[float], ends: list[float], column: Column) -> str:
    """`passes` has a verdict for each bin, and `edges` lie between the bins."""
    if passes.all() or not passes.any():
        return _ALL if passes.any() else _NONE
    if len(passes) == 2 and ends == [0, 1]:  # a flag or a bit
        return f"{column.name} = {_value(ends[int(passes[1])], column)}"
    runs = []
    for start, stop in np.flatnonzero(np.diff(np.r_[False, passes, False])).reshape(-1, 2):
        low, high = (_value(edges[place - 1], column) for place in (start, stop))
        if start > 0 and stop < len(passes):
            runs.append(f"{low} < {column.name} <= {high}")
        else:
            runs.append(f"{column.name} > {low}" if start else f"{column.name} <= {high}")
    return runs[0] if len(runs) == 1 else f"({' or '.join(runs)})"


def _value(value: float, column: Column) -> str:
    if column.kind == "date" and math.isfinite(value):
        by_day = column.resolution in ("Y", "M", "D")
        column = replace(column, date_format="", resolution="D" if by_day else column.resolution)
        value = math.floor(value) if by_day else value
    return cell(value, column, abs(value) * _EXACT)
