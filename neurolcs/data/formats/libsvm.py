"""libsvm's text format: on each line a label, and then index:value for each cell that isn't 0."""

import io
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from neurolcs.data import limits, names
from neurolcs.data.columns import Column
from neurolcs.data.formats.arrays import FileMatrix, as_csr

SUFFIXES = (".svm", ".libsvm", ".svmlight")
_VALUE = r"[-+]?(?:[0-9.]+(?:e[-+]?[0-9]+)?|nan|inf)"
_LINE = re.compile(rf"{_VALUE}(?:,[0-9]+)*(?:\s+qid:[0-9]+)?(?:\s+[0-9]+:{_VALUE})*", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\S+\s+[0-2]?[0-9]:[0-5][0-9]")
_PEEKED_CHARACTERS = 2**18


def is_libsvm(text: str) -> bool:
    """Whether the first lines of `text` are plainly in this format."""
    if text.find(":", 0, _PEEKED_CHARACTERS) < 0:
        return False
    lines = [line.partition("#")[0].strip() for line in text[:_PEEKED_CHARACTERS].splitlines()]
    if len(text) > _PEEKED_CHARACTERS:
        lines[-1] = lines[-1].rpartition(" ")[0]  # its last cell may have been cut
    if not all(_LINE.fullmatch(line) for line in lines if line):
        return False
    return any(":" in line and not _TIME_OF_DAY.fullmatch(line) for line in lines)


def read_libsvm(
    text: str, label: str | None, features: Sequence[Column], first_index: int | None
) -> FileMatrix:
    """The file's matrix, as wide as a model's `features` need it to be if there are any."""
    from sklearn.datasets import load_svmlight_file

    data = io.BytesIO(text.replace("\r", "\n").encode())
    with limits.opening("libsvm text"):
        values, labels = load_svmlight_file(data, zero_based=True)
    if not len(labels):
        raise ValueError("it has no rows of data")
    places = [re.fullmatch("x([0-9]+)", column.name) for column in features]
    width = 1 + max(int(p[1]) for p in places if p) if places and all(places) else len(features)
    if first_index is None:
        first_index = _first_index(values.indices, features, width)
    lost = int((values.indices < first_index).sum())
    if lost and not features:
        raise ValueError("it has a column 0, so its --first-index isn't 1")
    values, notes = values[:, first_index:], []
    if features:
        lost += int((values.indices >= width).sum())
        values.resize(values.shape[0], width)
    if lost:
        notes.append(f"left out {names.counted(lost, 'value')} in columns that the model lacks")
    if first_index:
        notes.append("read index 1 as x0 (--first-index changes this)")
    name = "label" if label is None or re.fullmatch("x[0-9]+", label) else label
    return FileMatrix(as_csr(values), {name: labels}, name, notes, first_index=first_index)


def _first_index(indices: NDArray[np.intp], features: Sequence[Column], width: int) -> int:
    """Whether the columns count from 0 or 1: as at the fit, or else as the file shows."""
    if features and features[0].first_index is not None:
        return features[0].first_index
    if not len(indices) or indices.min() == 0:
        return 0
    if features and indices.max() != width:
        raise ValueError(
            "its columns could count from 0 or from 1, and the model doesn't say: "
            "pass --first-index 0 or --first-index 1"
        )
    return 1
