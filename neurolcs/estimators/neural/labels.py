"""Checking the labels, measurements and weights that users hand to a neural estimator."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d

from neurolcs.data.frames import as_pandas, is_frame
from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.supervised.targets import MOST_CLASSES, NAME_UNIT

MOST_TARGETS = 64  #: of a supervised embedding, each of which gets rules of its own
MOST_MEASUREMENTS = 2000
_LARGEST_MEASUREMENT = 1e100  #: of a measurement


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


def target_columns(y: Any) -> list[Any]:
    """Each of the targets in `y`, which is one column or several."""
    if y is None:
        raise ValueError("supervised=True requires y to be passed, but the target y is None")
    if is_frame(y):
        columns = [column for _, column in as_pandas(y).items()]
    elif (array := np.asarray(as_array(y), None if hasattr(y, "dtype") else object)).ndim == 2:
        columns = list(array.T)
    else:
        columns = [y]
    if not 0 < len(columns) <= MOST_TARGETS:
        raise ValueError(f"y has {len(columns):,} columns, and the limit is {MOST_TARGETS}")
    return columns


def label_keys(y: Any, n_rows: int) -> Floats:
    """(n, T): a number for each label, the same in every call, or NaN if it is missing."""
    return np.stack([_keys(column, n_rows) for column in target_columns(y)], 1)


def label_names(y: Any) -> list[dict[float, str]]:
    """For each target, the text of the labels whose keys are hashes."""
    names = []
    for column in target_columns(y):
        keys = _keys(column, len(plain_labels(column)))
        hashes, first = np.unique(np.nan_to_num(keys), return_index=True)
        labels = plain_labels(column)[first if len(first) <= MOST_CLASSES + 1 else first[:0]]
        pairs = zip(hashes.tolist(), labels, strict=False)
        names.append({key: str(label) for key, label in pairs if key and label != key})
    return names


def _keys(y: Any, n_rows: int) -> Floats:
    labels = pd.Series(plain_labels(y))
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels):,} labels, but X has {n_rows:,} rows")
    known = labels[labels.notna() & (labels.astype(object) != "")].infer_objects()
    is_category = isinstance(getattr(y, "dtype", 0), pd.CategoricalDtype)
    if known.dtype.kind in "Mm" and not is_category:
        start = pd.Timestamp(0, tz=known.dt.tz) if known.dtype.kind == "M" else pd.Timedelta(0)
        known = (known - start) / pd.Timedelta(1, "D")
    elif known.dtype.kind not in "biuf" or is_category:
        if (count := known.nunique()) > MOST_CLASSES:
            raise ValueError(f"y has {count:,} classes, and the limit is {MOST_CLASSES:,}")
        known = pd.util.hash_pandas_object(known.astype(str), index=False) % 2**52
        return (known * NAME_UNIT).reindex(labels.index).to_numpy(float)
    return _within_range(known.astype(float).reindex(labels.index).to_numpy())


def measurements(y: Any) -> Floats:
    """`y`, (n,) or (n, T), as finite numbers."""
    if y is None:
        raise ValueError("LCSRegressor requires y to be passed, but the target y is None")
    options = {"ensure_2d": False, "dtype": np.float64, "input_name": "y"}
    if np.asarray(as_array(y)).dtype.kind in "Mm":
        raise ValueError("y holds dates or durations: give them as numbers, such as days")
    values = np.array(check_array(as_array(y), **options))
    if (count := values[0].size) > MOST_MEASUREMENTS:
        raise ValueError(f"y has {count:,} columns, and the limit is {MOST_MEASUREMENTS:,}")
    return _within_range(values)


def row_weights(sample_weight: Any, n_rows: int) -> Floats:
    """(n,): none is negative."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    options = {"ensure_2d": False, "dtype": np.float64, "input_name": "sample_weight"}
    weights = np.array(check_array(as_array(sample_weight), ensure_non_negative=True, **options))
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows")
    return weights


def _within_range(values: Floats) -> Floats:
    for place in np.argwhere(np.abs(values) > _LARGEST_MEASUREMENT)[:1]:
        value = values[tuple(place)]
        raise ValueError(
            f"y has {value:g} in row {place[0]}: values must lie within ±{_LARGEST_MEASUREMENT:g}"
        )
    return values
