"""NumPy's .npy and .npz files as tables. Nothing in them is ever unpickled."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data import limits, names, spool
from neurolcs.data.numerals import blank_out
from neurolcs.data.options import ReadOptions
from neurolcs.data.selection import frame, named_columns, to_labels
from neurolcs.data.table import Table, count_missing

_MAX_FEATURES = 10_000_000


def read_arrays(
    path: Path,
    label: str | None,
    ignore: Sequence[str],
    features: Sequence[str] | None,
    options: ReadOptions,
) -> Table:
    """Read an array's columns as x0, x1, ... All are features unless the user sets them aside."""
    others: dict[str, NDArray[Any]] = {}
    array: NDArray[Any]
    notes = []
    if path.suffix.lower() == ".npy":
        with limits.opening("an .npy array of numbers"):
            array = np.lib.format.open_memmap(path, mode="r")
    else:
        others, unread = _read_archive(path)
        array = others.pop(_choose(others, unread, label, options.sheet))
        for name, other in list(others.items()):
            if array.ndim and other.shape in ((len(array),), (len(array), 1)):
                others[name] = other.ravel()
            else:
                unread.append(name)
                del others[name]
        if unread:
            notes.append(f"left out {names.listed(unread)} (not one plain value for each row)")
        if label is None and "y" in others:
            label = "y"
    values = _as_matrix(array)
    n_rows, width = values.shape
    columns = names.unique([*names.generated(width), *others])
    reasons = named_columns(columns, label, ignore, fitting=features is None)
    if features is not None and len(features) == width:
        reasons = {j: reason for j, reason in reasons.items() if j >= width}
    chosen = [j for j in range(width) if j not in reasons]
    if features is not None:
        chosen = _match(features, columns[:width], chosen)
    if not chosen:
        raise ValueError("--label and --ignore leave it no features")
    sources = {j: values[:, j] for j in sorted(set(range(width)) - set(chosen))}
    sources |= dict(enumerate(others.values(), width))
    with limits.opening("columns of numbers or text"):
        aside = frame([columns[j] for j in sources], map(_to_arrow, sources.values()), n_rows)
    whole = chosen == list(range(width))
    values = _features(values, chosen, options.missing or ())
    feature_names = [columns[j] for j in chosen] if features is None else list(features)
    labelled = [_to_arrow(sources[j]) for j in sources if reasons.get(j) == "the label"]
    return Table(
        values,
        feature_names,
        aside,
        to_labels(labelled[0]) if labelled else None,
        (array.shape[1], array.shape[2]) if array.ndim == 3 and whole else None,
        {columns[j]: reasons.get(j, "not a feature") for j in sources},
        notes,
        *count_missing(values, feature_names, range(n_rows)),
    )


def _read_archive(path: Path) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """The arrays that can be read, and the names of those that hold Python objects."""
    with limits.opening("an .npz archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    limits.require_memory(sum(member.file_size for member in members))
    arrays, pickled = {}, []
    with limits.opening("an .npz archive"), zipfile.ZipFile(path) as archive:
        for member in members:
            name = member.filename.removesuffix(".npy")
            try:
                with archive.open(member) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                pickled.append(name)
    return arrays, pickled


def _choose(
    arrays: dict[str, NDArray[Any]], pickled: list[str], label: str | None, wanted: str | None
) -> str:
    if needed := [name for name in pickled if name in (wanted or "X", label)]:
        raise ValueError(
            f"array {names.shown(needed[0])} holds Python objects, which are never unpickled: "
            "save it as numbers, or with astype(str)"
        )
    if {"indptr", "format"} <= arrays.keys():
        raise ValueError("it is a SciPy sparse matrix: save it dense, or fit it from Python")
    matrices = [name for name, array in arrays.items() if array.ndim > 1 and name != label]
    if wanted is None and "X" not in arrays and len(matrices) == 1:
        return matrices[0]
    if (name := wanted or "X") not in arrays:
        raise ValueError(
            f"it has no array {name!r}, but {names.listed([*arrays, *pickled]) or 'none at all'}: "
            "name the features' array with --sheet"
        )
    return name


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its array holds {array.dtype.name}, not real numbers")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"its array of shape {array.shape} has no rows of data")
    if (width := math.prod(array.shape[1:])) > _MAX_FEATURES:
        raise ValueError(f"it has {width:,} features, over the limit of {_MAX_FEATURES:,}")
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    elif not array.dtype.isnative or array.itemsize > 8:
        return spool.converted(array, lambda rows: rows.astype(np.float64).reshape(-1, width))
    if array.ndim > 2 and not array.flags.c_contiguous:  # flattening these copies them
        return spool.converted(array, lambda rows: rows.reshape(-1, width))
    return array.reshape(len(array), width)


def _features(values: NDArray[Any], chosen: list[int], missing: Sequence[str]) -> NDArray[Any]:
    """The `chosen` columns. Neighbouring ones are a view, so a mapped file is not copied."""
    if not missing and chosen == list(range(chosen[0], chosen[-1] + 1)):
        return values[:, chosen[0] : chosen[-1] + 1]
    return spool.converted(values, lambda rows: blank_out(rows.take(chosen, axis=1), missing))


def _match(features: Sequence[str], columns: list[str], free: list[int]) -> list[int]:
    """A model's features by position. Columns past its last one suggest another data set."""
    found = [j for j in names.locate(features, columns) if j is not None]
    if len(found) == len(features) and max(found, default=0) >= max(free, default=0):
        return found
    if len(free) != len(features):
        raise ValueError(
            f"it has {names.counted(len(free), 'column')}, but the model has {len(features)}"
            + (": set the others aside with --ignore" if len(free) > len(features) else "")
        )
    return free


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind not in "biufM":
        return pa.array(column.astype(str).tolist(), pa.string())
    return pa.array(column.astype(column.dtype.newbyteorder("=")))
