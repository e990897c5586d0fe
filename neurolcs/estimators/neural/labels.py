"""Checking the labels that users hand to a neural estimator."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.embedding.alignment import MOST_CLASSES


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
