"""How the ternary kernels are compiled and cached, and the instructions that they need."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import types
from numba.extending import intrinsic

from neurolcs.jit import Entries, inlined, kernel, unsigned

__all__ = ["count_bits", "entry", "inlined", "kernel", "lowest_bit", "unsigned"]

_FOLDER = Path(__file__).parent
FILES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "layout.py"]
#: For a function that Python calls.
entry = Entries(FILES, "learn", "Compiling the MCSL and YCSL kernels, once.")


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
