"""Checking the tables and labels that users hand to a neural estimator."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d, validate_data
from torch.utils.data import DataLoader

from neurolcs.neural.rows import Table

MOST_CLASSES = 2000
_BINS = 10  # a continuous label counts as this many classes


def as_array(values: Any) -> Any:
    """A torch tensor as a NumPy array, and anything else as it is."""
    if not isinstance(values, torch.Tensor):
        return values
    values = values.detach().cpu().to_dense()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def as_table(model: Any, X: Any, *, reset: bool) -> Table:
    """Check `X` against `model`'s columns, or with `reset` record them. Nothing is copied."""
    if isinstance(X, pd.DataFrame):
        _require_numbers(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    data = validate_data(
        model, as_array(X), reset=reset, accept_sparse="csr", ensure_all_finite=False
    )
    if data.dtype == object:
        data = data.astype(float)
    return Table(data, getattr(model, "feature_names_in_", None))


def unstream(X: Any, y: Any = None) -> tuple[Any, Any]:
    """A DataLoader or an iterator of batches as a temporary memory map, and its labels if any.

    Batches are arrays of rows, or (rows, labels) pairs. Any other `X` is returned as it is.
    """
    if not isinstance(X, DataLoader | Iterator):
        return X, y
    labels, widths, dtype = [], set(), None
    with tempfile.TemporaryFile() as file:
        for batch in X:
            if isinstance(batch, tuple | list):
                labels += [np.asarray(as_array(part)) for part in batch[1:2]]
                batch = batch[0]
            rows = np.asarray(as_array(batch))
            dtype = dtype or np.result_type(rows.dtype, np.float32)
            widths.add(rows[:1].size)
            rows.astype(dtype, order="C").tofile(file)
        if len(widths - {0}) != 1:
            raise ValueError(f"batches must hold rows of one width; got widths {sorted(widths)}")
        file.flush()
        table = np.memmap(file, np.dtype(dtype), "r").reshape(-1, max(widths))
    return table, np.concatenate(labels) if y is None and labels else y


def class_indices(y: Any, n_rows: int) -> NDArray[np.int64]:
    """(n,): each row's class from 0, or -1 if its label is missing. Measurements are binned."""
    if y is None:
        raise ValueError("supervised=True requires y to be passed, but the target y is None")
    labels = pd.Series(column_or_1d(np.asarray(as_array(y), dtype=object))).infer_objects()
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels):,} labels, but X has {n_rows:,} rows")
    if labels.dtype.kind == "f" and labels.nunique() > _BINS and (labels % 1 > 0).any():
        labels = pd.qcut(labels, _BINS, duplicates="drop")
    indices, classes = pd.factorize(labels.mask(labels.astype(object) == ""))
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}")
    return np.asarray(indices, dtype=np.int64)


def _require_numbers(frame: pd.DataFrame) -> None:
    for position, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_numeric_dtype(dtype):
            continue
        name = frame.columns[position]
        if dtype.kind in "mM":
            raise ValueError(f"column {name!r} holds dates or times, not numbers")
        try:
            frame.iloc[:, position].astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"column {name!r} is not numeric: {error}") from None
