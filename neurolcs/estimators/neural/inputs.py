"""Checking the tables and labels that users hand to a neural estimator."""

import math
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, column_or_1d, validate_data
from torch.utils.data import DataLoader

from neurolcs.neural.embedding.alignment import MOST_CLASSES
from neurolcs.neural.inputs.rows import Table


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

    Batches are tables of rows, or (rows, labels) pairs. Any other `X` is returned as it is.
    """
    if not isinstance(X, DataLoader | Iterator):
        return X, y
    labels, first = [], None
    with tempfile.TemporaryFile() as file:
        for batch in X:
            if isinstance(batch, tuple | list) and batch and np.ndim(batch[0]) > 1:
                labels += [np.asarray(as_array(part)) for part in batch[1:2]]
                batch = batch[0]
            rows = _dense_rows(batch)
            columns = list(batch.columns) if isinstance(batch, pd.DataFrame) else rows.shape[1]
            first = first or (columns, rows.shape[1], rows.dtype)
            if columns != first[0]:
                raise ValueError("every batch must have the first one's columns, in its order")
            rows.astype(first[2], order="C").tofile(file)
        if first is None or file.tell() == 0:
            raise ValueError("X gave no rows; an iterator can be read only once")
        file.flush()
        table: Any = np.memmap(file, first[2], "r").reshape(-1, first[1])
    if isinstance(first[0], list):
        table = pd.DataFrame(table, columns=first[0], copy=False)
    return table, np.concatenate(labels) if y is None and labels else y


def plain_labels(y: Any) -> NDArray[Any]:
    """(n,): `y` in NumPy's nearest type. Pandas' nullable integers don't become floats."""
    if isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        y = np.asarray(y if isinstance(y.dtype, np.dtype) else y.astype(object))
    labels = column_or_1d(as_array(y), warn=True)
    return (
        pd.Series(labels, dtype=object).infer_objects().to_numpy()
        if labels.dtype == object
        else labels
    )


def label_keys(y: Any, n_rows: int) -> NDArray[np.float64]:
    """(n,): a number for each label, the same in every call, or NaN if it is missing."""
    if y is None:
        raise ValueError("supervised=True requires y to be passed, but the target y is None")
    labels = pd.Series(plain_labels(y))
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels):,} labels, but X has {n_rows:,} rows")
    known = labels[labels.notna() & (labels.astype(object) != "")].infer_objects()
    if known.dtype.kind not in "biuf":
        if (count := known.nunique()) > MOST_CLASSES:
            raise ValueError(f"y has {count:,} classes, and the limit is {MOST_CLASSES:,}")
        known = pd.util.hash_pandas_object(known.astype(str), index=False) % 2**52
    return known.astype(float).reindex(labels.index).to_numpy()


def _dense_rows(batch: Any) -> NDArray[Any]:
    if isinstance(batch, pd.DataFrame):
        _require_numbers(batch)
    options = {"ensure_all_finite": False, "ensure_min_samples": 0, "ensure_2d": False}
    rows = check_array(as_array(batch), True, allow_nd=True, **options)
    rows = rows.astype(np.result_type(rows.dtype, np.float32), copy=False)
    if rows.ndim < 2:
        raise ValueError(f"a batch must be a table of rows; got one of shape {rows.shape}")
    return rows.toarray() if issparse(rows) else rows.reshape(len(rows), math.prod(rows.shape[1:]))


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
