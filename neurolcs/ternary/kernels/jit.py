"""How the kernels are compiled and cached. No other module imports Numba."""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_FOLDER = Path(__file__).parent
_FILES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "layout.py"]
#: A checksum of every file that the kernels are made from.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))

# Kernels allocate nothing, so they can do without reference counts (`_nrt`), which would cost
# more than the work itself.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    return cast(Callable[[Function], Function], njit(error_model="numpy", **options))


#: For a function that only compiled code calls.
kernel = _compiler(**_INNER)
#: For a small kernel that is called in a hot loop.
inlined = _compiler(forceinline=True, **_INNER)
#: An index that is known not to be negative, which spares the check for wrapping around.
unsigned = cast(Callable[[int], int], types.uint64)


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk with the kernels that it uses."""
    # Numba notices an edit only in the function's own file, so the name carries all the others.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return _compiler(cache=True, nogil=True, no_cfunc_wrapper=True)(function)
    except RuntimeError:  # no cache folder is writable
        return _compiler(nogil=True, no_cfunc_wrapper=True)(function)


class _Announcer(event.Listener):
    """Says why the first fit after an installation is slow to start."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__qualname__ == f"learn_{_SOURCES:08x}":
            logging.getLogger("neurolcs").warning("Compiling the MCSL and YCSL kernels, once.")

    def on_end(self, compilation: Any) -> None:
        """Numba requires this method."""


event.register("numba:compile", _Announcer())


def _lowest_bit(_context: Any, _word: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


def _count_bits(_context: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


#: The number of a word's set bits, in one instruction.
count_bits = cast(Callable[[int], int], intrinsic(_count_bits))
#: The position of a word's lowest set bit, in one instruction.
lowest_bit = cast(Callable[[int], int], intrinsic(_lowest_bit))
