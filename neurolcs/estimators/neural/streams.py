"""A DataLoader or an iterator of batches, gathered into one table in a temporary file."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array
from torch.utils.data import DataLoader, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from neurolcs.data import names, spool
from neurolcs.data.frames import is_frame
from neurolcs.data.table import Table

_ROW_KEYS = ("x", "data", "input", "inputs", "features", "image", "images", "pixel_values")
_LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class")
_SHUFFLERS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
_SAMPLER_NAMES = ("sampler", "batch_sampler", "_index_sampler")  # the last is iter(loader)'s


def as_array(values: Any) -> Any:
    """A torch tensor as a NumPy array or a CSR matrix, and anything else as it is."""
    if not isinstance(values, torch.Tensor):
        return values
    values = values.detach().cpu()
    values = values.float() if values.dtype == torch.bfloat16 else values
    if values.layout == torch.strided or values.ndim != 2 or values.dense_dim():
        return values.to_dense().numpy()
    cells = values.to_sparse_coo().coalesce()
    return sparse.csr_array((cells.values().numpy(), cells.indices().numpy()), cells.shape)


def unstream(X: Any, y: Any, read_frames: Callable[[Iterable[Any]], Table]) -> tuple[Any, Any]:
    """The rows of a stream, and its labels or else `y`. Any other `X` is returned as it is.

    A batch is a table of rows, a (rows, labels) pair, or a dict.
    """
    _refuse_names(X, y)
    if not isinstance(X, DataLoader | Iterator):
        return X, y
    labels: list[NDArray[Any]] = []

    def batches() -> Iterator[Any]:
        for batch in X:
            rows, own = _rows_and_labels(batch)
            labels.extend([] if own is None else [np.asarray(as_array(own))])
            yield rows

    rest = batches()
    first = next(rest, None)
    if is_frame(first):
        table: Any = read_frames(chain([first], rest))
    elif first is None or not (table := _stacked(_checked(first), map(_checked, rest))).shape[0]:
        raise ValueError("X gave no rows; an iterator can be read only once")
    if not labels:
        if y is not None and _shuffles(X):
            raise ValueError("X shuffles its rows, so y can't be matched: have X yield the labels")
        return table, y
    own = np.concatenate(labels)
    if y is not None and not np.array_equal(np.ravel(as_array(y)), own.ravel()):
        raise ValueError("X yields labels of its own, and y differs from them: pass only one")
    return table, own


def _refuse_names(X: Any, y: Any) -> None:
    """The commands take a file and a column by name, and the estimators take their contents."""
    if isinstance(X, str | os.PathLike):
        raise ValueError(
            f"X must hold the rows themselves, not the name {names.shown(str(X))}: read the file "
            "first, as with pandas.read_csv, numpy.load or neurolcs.data.tables.read_table"
        )
    if isinstance(y, str):
        name = names.shown(y)
        raise ValueError(
            f"y must hold a value for each row, not the name {name}: "
            f"pass X.drop(columns={name}) and X[{name}]"
        )


def _shuffles(loader: Any) -> bool:
    """Whether `loader`, or a sampler within it, draws its rows in a random order."""
    if isinstance(loader, _SHUFFLERS) or getattr(loader, "shuffle", None) is True:
        return True
    parts = (getattr(loader, name, None) for name in _SAMPLER_NAMES)
    return any(_shuffles(part) for part in parts if part is not None)


def _rows_and_labels(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        return _from_dict({key: as_array(value) for key, value in batch.items()})
    if isinstance(batch, tuple | list) and batch:
        labels = batch[1] if len(batch) > 1 else None
        if isinstance(batch[0], Mapping):
            return _rows_and_labels(batch[0])[0], labels
        if is_frame(batch[0]) or np.ndim(as_array(batch[0])) > 1:
            return batch[0], labels
    return batch, None


def _from_dict(batch: dict[Any, Any]) -> tuple[Any, Any]:
    """One entry holds the rows, or each is a column. Labels go by a usual name."""
    labelled = [key for key in batch if str(key).lower() in _LABEL_KEYS]
    labels = batch.pop(labelled[0]) if len(labelled) == 1 else None
    tables = [key for key, value in batch.items() if np.ndim(value) > 1]
    if not tables:
        return pd.DataFrame(batch), labels
    chosen = [key for key in tables if str(key).lower() in _ROW_KEYS] or tables
    if len(chosen) > 1:
        raise ValueError(
            f"a batch holds several tables ({names.listed(list(map(str, chosen)))}): "
            "have X yield (rows, labels) pairs"
        )
    return batch[chosen[0]], labels


def _checked(batch: Any) -> Any:
    options = {"ensure_all_finite": False, "ensure_min_samples": 0, "ensure_2d": False}
    if isinstance(batch, np.ndarray) and batch.dtype == object:
        batch = np.where(pd.isna(batch), np.nan, batch)
    rows = check_array(as_array(batch), "csr", allow_nd=True, **options)
    if rows.ndim < 2:
        raise ValueError(f"a batch must be a table of rows; got one of shape {rows.shape}")
    return rows.astype(np.result_type(rows.dtype, np.float32), copy=False)


def _stacked(first: Any, rest: Iterable[Any]) -> Any:
    """A table like the `first` batch: sparse if that is, and with rows of the same shape."""

    def flat(rows: Any) -> Any:
        if rows.shape[1:] != first.shape[1:]:
            raise ValueError(spool.OTHER_COLUMNS)
        if sparse.issparse(first):
            return sparse.csr_array(rows, copy=True)
        rows = rows.toarray() if sparse.issparse(rows) else rows
        return rows.reshape(len(rows), math.prod(rows.shape[1:]))

    blocks = map(flat, chain([first], rest))
    if sparse.issparse(first):
        return sparse.vstack(list(blocks), format="csr")
    return (table := spool.stacked(blocks)).reshape(len(table), *first.shape[1:])
