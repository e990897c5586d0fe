"""How Numba compiles and caches the kernels of both families."""

import logging
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts (`_nrt`), which would cost
# more than the work itself.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    return cast(Callable[[Function], Function], njit(error_model="numpy", **options))


#: For a function that only compiled code calls.
kernel = _compiler(**_INNER)
#: For a small kernel that is called in a hot loop.
inlined = _compiler(forceinline=True, **_INNER)
#: For an inlined kernel whose products and sums may be rounded once, as fused multiply-adds.
fused = _compiler(forceinline=True, fastmath={"contract"}, **_INNER)
#: For a kernel whose sums may be taken in any order, and so several terms at a time.
unordered = _compiler(fastmath={"reassoc"}, **_INNER)
#: An index that is known not to be negative, which spares the check for wrapping around.
unsigned = cast(Callable[[int], int], types.uint64)


class Entries(event.Listener):
    """Decorates the functions that Python calls, and keeps them on disk with their kernels.

    `files` are all that the kernels are made from. Compiling the function named `main` logs
    `notice`, to say why the first fit after an installation is slow to start.
    """

    def __init__(self, files: Iterable[Path], main: str, notice: str) -> None:
        sources = b"".join(path.read_bytes() for path in (*files, Path(__file__)))
        self._suffix = f"_{zlib.crc32(sources):08x}"
        self._main, self._notice = main + self._suffix, notice
        event.register("numba:compile", self)

    def __call__(self, function: Function) -> Function:
        # Numba notices an edit only in the function's own file, so the name carries all the others.
        function.__qualname__ += self._suffix
        try:
            return _compiler(cache=True, nogil=True, no_cfunc_wrapper=True)(function)
        except RuntimeError:  # no cache folder is writable
            return _compiler(nogil=True, no_cfunc_wrapper=True)(function)

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__qualname__ == self._main:
            logging.getLogger("neurolcs").warning(self._notice)

    def on_end(self, compilation: Any) -> None:
        """Numba requires this method."""
