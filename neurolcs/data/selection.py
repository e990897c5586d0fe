"""Sharing a table's columns out between the features, the label and those set aside."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data import grids, layout, names, spool
from neurolcs.data.features import Numbers
from neurolcs.data.numerals import (
    ANY_NUMBER,
    Cells,
    Parsed,
    is_number,
    is_text,
    matches,
    parse,
    trimmed,
)
from neurolcs.data.options import ReadOptions
from neurolcs.data.table import Table, count_missing


def named_columns(
    columns: Sequence[str], label: str | None, ignore: Sequence[str], fitting: bool
) -> dict[int, str]:
    """The columns that the user set aside, with the reason. Only a fit needs them to exist."""
    reasons: dict[int, str] = {}
    for flag, wanted in (("--ignore", ignore), ("--label", [] if label is None else [label])):
        found = names.require(flag, wanted, columns) if fitting else names.locate(wanted, columns)
        reason = "the label" if flag == "--label" else flag
        reasons |= {j: reason for j in found if j is not None}
    return reasons


def to_labels(cells: Cells, decimal: str | None = None) -> NDArray[Any]:
    """A column as integers, floats or strings: the first that loses nothing."""
    if not is_text(cells) and not is_number(cells):
        cells = pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    values, words = parse(cells, decimal)
    too_long = (np.abs(values) >= 2**53).any()
    if words.any() or too_long or layout.has_leading_zeros(cells):
        codes, classes = pd.factorize(np.asarray(trimmed(cells.cast(pa.large_string()))))
        composed = [unicodedata.normalize("NFC", name) for name in classes]
        return np.asarray(np.array(composed, dtype=object)[codes])
    return values.astype(np.int64) if (values == np.floor(values)).all() else values


def select(
    body: grids.Body,
    label: str | None,
    ignore: Sequence[str],
    features: Sequence[str] | None,
    options: ReadOptions,
) -> Table:
    """Find the features, or with `features` look them up, and parse them."""
    titles = names.generated(len(body.columns)) if body.titles is None else body.titles
    filled_in = [title or f"Unnamed: {j}" for j, title in enumerate(titles)]
    columns = names.unique(filled_in)
    notes = list(body.notes)
    if renamed := [new for new, old in zip(columns, filled_in, strict=True) if new != old]:
        notes.append(f"numbered the repeated names: {names.listed(renamed)}")
    reasons = named_columns(columns, label, ignore, fitting=features is None)
    found = names.locate(features or (), columns)
    by_name = features is not None and None not in found
    if features is not None and not by_name and body.titles is not None:
        absent = [name for name, j in zip(features, found, strict=True) if j is None]
        raise ValueError(f"it has no column {names.listed(absent)}, which the model needs")
    chosen = [j for j in found if j is not None]
    if features is not None and len(features) == len(columns):
        reasons = {}  # there is no room for a label, whose position a feature now has
    if not by_name:
        chosen = [j for j in range(len(columns)) if j not in reasons]
    decimal = options.decimal or _find_decimal(body, columns, chosen, options)
    if decimal == ",":
        notes.append("read decimal commas")
    parsed = Numbers(body, decimal, options.missing or ())
    if not by_name:
        keep = set(names.require("--keep", options.keep or (), columns) if not features else ())
        judged = {j: _judge(body, j, titles[j], parsed[j], j in keep) for j in chosen}
        chosen = [j for j in chosen if judged[j] is None]
        if features is not None:
            chosen = _by_position(judged, len(features))
            notes.append("matched the model's features by position")
        reasons |= {j: reason for j, reason in judged.items() if reason}
    for j in chosen:
        if not is_number(body.kinds[j]):
            _require_numbers(body, j, columns[j], parsed[j])
    used = set(chosen)
    aside = {
        j: reasons.get(j, "not in the model")
        for j in range(len(columns))
        if j not in used and ((body.titles and titles[j]) or not _is_margin(body.columns[j]))
    }
    if not chosen:
        why = ", ".join(f"{names.shown(columns[j])}: {aside[j]}" for j in list(aside)[:3])
        raise ValueError(
            f"it has no numeric feature ({why or 'no cells'}): "
            "check --separator, --decimal and --header-row, or name a column with --keep"
        )
    values = parsed.side_by_side(chosen)
    feature_names = list(features) if features is not None else [columns[j] for j in chosen]
    # With no id or label to go by, a row of bare separators is a row of missing values.
    if body.blank.any() and (options.blank_rows or ("skip" if aside else "keep")) == "skip":
        kept, count = ~body.blank, names.counted(int(body.blank.sum()), "blank row")
        values = values[kept]
        body = replace(
            body, columns=[c.filter(pa.array(kept)) for c in body.columns], rows=body.rows[kept]
        )
        notes.append(f"skipped {count} (--blank-rows keep reads them as missing)")
    elif body.blank.any():
        notes.append("read blank rows as missing (--blank-rows skip leaves them out)")
    labelled = [body.columns[j] for j, reason in reasons.items() if reason == "the label"]
    return Table(
        values,
        feature_names,
        frame([columns[j] for j in aside], (body.columns[j] for j in aside), len(values)),
        to_labels(labelled[0], decimal) if labelled else None,
        None,
        {columns[j]: reason for j, reason in aside.items()},
        notes,
        *count_missing(values, feature_names, body.rows),
    )


def frame(titles: list[str], columns: Iterable[Cells], n_rows: int) -> pd.DataFrame:
    """Columns as they were typed, less their padding. Other types stay Arrow's own."""
    kept = spool.columns(pc.utf8_trim_whitespace(c) if is_text(c) else c for c in columns)
    arrays = dict(zip(titles, map(pd.arrays.ArrowExtensionArray, kept), strict=True))
    return pd.DataFrame(arrays, index=pd.RangeIndex(n_rows), copy=False)


def _is_margin(cells: Cells) -> bool:
    return is_text(cells) and not pc.max(trimmed(cells)).as_py()


def _find_decimal(
    body: grids.Body, columns: list[str], chosen: list[int], options: ReadOptions
) -> str | None:
    texts = [j for j in chosen if is_text(body.kinds[j])]
    count = min(len(body.rows), max(20, 40_000 // max(len(texts), 1)))
    spread = np.linspace(0, len(body.rows) - 1, count).round().astype(np.intp)
    sample = layout.Sample((body.columns[j] for j in texts), spread, options.missing or ())
    sample.rows = body.rows[spread]
    return layout.find_decimal(sample, [columns[j] for j in texts], body.semicolons)


def _judge(body: grids.Body, j: int, title: str, parsed: Parsed | None, keep: bool) -> str | None:
    """Why a column is set aside, or None if it is a feature."""
    cells = body.columns[j]
    if keep:
        return None
    if title in body.index:
        return "row ids"
    if parsed is None:
        return "dates or times" if pa.types.is_temporal(cells.type) else "not numbers"
    if body.blank.any():
        kept = ~body.blank
        cells, parsed = (
            cells.filter(pa.array(kept)),
            Parsed(parsed.values[kept], parsed.words[kept]),
        )
    return layout.why_not_numeric(cells, parsed) or layout.why_not_a_measure(
        title, cells, parsed.values
    )


def _by_position(judged: dict[int, str | None], count: int) -> list[int]:
    """The columns of a file without names that stand for a model's `count` features."""
    for allowed in ({None}, {None, layout.COUNTER}, {None, "empty"}):
        if len(chosen := [j for j, reason in judged.items() if reason in allowed]) == count:
            return chosen
    raise ValueError(
        f"it has no header and {names.counted([*judged.values()].count(None), 'numeric column')}, "
        f"but the model has {count}: add a header, or set the others aside with --ignore"
    )


def _require_numbers(body: grids.Body, j: int, name: str, parsed: Parsed | None) -> None:
    if parsed is None:
        raise ValueError(f"column {names.shown(name)} holds {body.kinds[j].type}, not numbers")
    if not parsed.words.any():
        return
    i = int(parsed.words.argmax())
    cell, row = body.columns[j][i].as_py().strip(), body.rows[i] + 1
    advice = f"read it as missing with --missing={names.argument(cell)}"
    if matches(pa.array([cell]), ANY_NUMBER)[0]:
        advice = "name the decimal mark with --decimal"
    elif i < 3 and parsed.words.sum() == 1 and (body.titles is None or i == 0):
        advice += f", pass --header-row {row} if that row names the columns"
    elif i + 1 == len(body.rows) > 1:
        advice += f", end the data with --last-row {row - 1}"
    raise ValueError(
        f"row {row}, column {names.shown(name)} holds {names.shown(cell)}, which isn't a number: "
        f"correct it, {advice}, or fit with --ignore {names.argument(name)}"
    )
