"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Nothing in them is ever unpickled."""

import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from neurolcs.data import limits, names, spool
from neurolcs.data.numerals import Cells
from neurolcs.data.options import ReadOptions

_MAX_FEATURES = 10_000_000


@dataclass
class FileMatrix:
    """A file's numbers, none of which are judged.

    Attributes
    ----------
    values
        An (n, I) array or CSR matrix.
    others
        Named arrays with one value for each row.
    label
        The one of those that is the label, unless the user names another.
    first_index
        The number that a libsvm file gave its first column.
    titles
        The names of the columns of `values`, if the file has any.
    """

    values: Any
    others: dict[str, NDArray[Any] | Cells] = field(default_factory=dict)
    label: str | None = None
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, ...] | None = None
    first_index: int | None = None
    titles: list[str] | None = None


def read_arrays(path: Path, label: str | None, options: ReadOptions) -> FileMatrix:
    """Map an .npy file, or read the array of features and its companions from an .npz file."""
    if path.suffix.lower() == ".npy":
        return flattened(map_array(path))
    with limits.opening("an .npz archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    limits.require_room(sum(member.file_size for member in members))
    if {"format.npy", "shape.npy", "data.npy"} <= {member.filename for member in members}:
        with limits.opening("a SciPy sparse matrix"):
            sparse = scipy.sparse.load_npz(path)
        return FileMatrix(as_csr(sparse))
    arrays, unread = _read_archive(path, members)
    chosen = arrays.pop(_choose(arrays, unread, label, options.sheet))
    matrix = flattened(chosen)
    for name, other in arrays.items():
        if other.shape in ((len(chosen),), (len(chosen), 1)):
            matrix.others[name] = other.ravel()
        else:
            unread.append(name)
    if unread:
        matrix.notes.append(f"left out {names.listed(unread)} (not one plain value for each row)")
    matrix.label = "y" if "y" in matrix.others else None
    return matrix


def map_array(path: Path) -> NDArray[Any]:
    """The array of an .npy file, which stays there."""
    with limits.opening("an .npy array of numbers"):
        return np.lib.format.open_memmap(path, mode="r")


def flattened(array: NDArray[Any]) -> FileMatrix:
    """One row for each entry along the first axis of `array`."""
    return FileMatrix(_as_matrix(array), image_shape=_image_shape(array))


def as_csr(sparse: Any) -> scipy.sparse.csr_matrix:
    """Any sparse matrix as a CSR matrix of floats, in which each cell is stored once at most."""
    require_usable(sparse)
    limits.require_room(8 * sparse.shape[0])
    with limits.opening("a sparse matrix"):
        if hasattr(sparse, "check_format"):  # indices out of range would crash the process
            sparse.check_format()
        dtype = np.float32 if sparse.dtype == np.float32 else np.float64
        matrix = scipy.sparse.csr_matrix(sparse, dtype=dtype)
        matrix.sum_duplicates()
    return matrix


def long_sides(shape: Sequence[int]) -> list[int]:
    """What shapes share if they keep their values in one order, which a side of 1 can't change."""
    return [side for side in shape if side > 1]


def _image_shape(array: NDArray[Any]) -> tuple[int, ...] | None:
    """That of grey images, or of images with a few channels first or last."""
    has_channels = array.ndim == 4 and min(array.shape[1], array.shape[3]) <= limits.MAX_CHANNELS
    return array.shape[1:] if array.ndim == 3 or has_channels else None


def _read_archive(
    path: Path, members: list[zipfile.ZipInfo]
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """The arrays that can be read, and the names of those that hold Python objects."""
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
    matrices = [name for name, array in arrays.items() if array.ndim > 1 and name != label]
    if wanted is None and "X" not in arrays and len(matrices) == 1:
        return matrices[0]
    if (name := wanted or "X") not in arrays:
        raise ValueError(
            f"it has no array {name!r}, but {names.listed([*arrays, *pickled]) or 'none at all'}: "
            "name the features' array with --sheet"
        )
    return name


def require_usable(array: Any) -> None:
    """Refuse an array that holds no real numbers, or is too wide."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its array holds {array.dtype.name}, not real numbers")
    if array.ndim == 0 or 0 in array.shape:
        raise ValueError(f"its array of shape {array.shape} has no rows of data")
    if (width := math.prod(array.shape[1:])) > _MAX_FEATURES:
        raise ValueError(f"it has {width:,} features, over the limit of {_MAX_FEATURES:,}")


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    require_usable(array)
    width = math.prod(array.shape[1:])
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    elif not array.dtype.isnative or array.itemsize > 8:
        return spool.converted(array, lambda rows: rows.astype(np.float64).reshape(-1, width))
    if array.ndim > 2 and not array.flags.c_contiguous:  # flattening these copies them
        return spool.converted(array, lambda rows: rows.reshape(-1, width))
    return array.reshape(len(array), width)
