"""The sizes past which a file is refused, and how a damaged one is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from neurolcs.memory import free_host_memory, require_memory

MAX_TEXT_BYTES = 4 * 10**9
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_COLUMNS = 200_000
MAX_CHANNELS = 7  #: of an image. More could not be told from a side.
LARGE_BYTES = 2**28
_ALWAYS_SMALL = 2**20  # which spares a call on a few rows from asking how much memory is free
_BYTES_PER_CELL = 24  # as the file's library holds it, as a parsed column, and in the matrix


def large_size() -> int:
    """The bytes past which an array is kept in a temporary file rather than in memory."""
    return min(LARGE_BYTES, free_host_memory() // 12)


def is_large(n_bytes: int) -> bool:
    """Whether an array of `n_bytes` belongs in a temporary file."""
    return n_bytes > min(LARGE_BYTES, _ALWAYS_SMALL) and n_bytes > large_size()


def require_room(n_bytes: float) -> None:
    """Refuse a file whose reading would take `n_bytes`, if that is more than is free."""
    require_memory(n_bytes, "reading it", "split it, or save it as .npy, which is read in place")


def require_size(n_bytes: int, limit: int) -> None:
    """Refuse a file that is `n_bytes` long when unpacked, if that is over `limit`."""
    if n_bytes > limit:
        raise ValueError(f"it unpacks to over {limit / 1e9:g} GB: save it as .parquet or .npy")


def require_width(n_columns: int) -> None:
    """Refuse a table that is too wide."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has {n_columns:,} columns, over the limit of {MAX_COLUMNS:,}: save it as .npy"
        )


def require_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is too wide, or has more cells than memory can hold."""
    require_width(n_columns)
    require_room(n_rows * n_columns * _BYTES_PER_CELL)


@contextmanager
def opening(kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ValueError."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zip, XML and decompression errors share no narrower base class
        reason = str(error).strip().partition("\n")[0][:150] or type(error).__name__
        raise ValueError(f"it can't be read as {kind}: {reason}") from error
