"""Rows of bits to 64-bit words and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurolcs.ternary.layout import Words


def pack(bits: NDArray[Any]) -> Words:
    """(..., L) zeros and ones to (..., W) words."""
    octets = np.packbits(bits, axis=-1, bitorder="little")
    padded = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // 64) * 8), np.uint8)
    padded[..., : octets.shape[-1]] = octets
    return padded.view(np.int64)


def unpack(words: Words, n_bits: int) -> NDArray[np.int8]:
    """(..., W) words to (..., L) zeros and ones."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=n_bits, bitorder="little").view(np.int8)


def spell(symbols: NDArray[Any]) -> list[str]:
    """(n, L) symbols to strings of 0, 1 and, for 2, #."""
    return [row.tobytes().decode() for row in np.frombuffer(b"01#", np.uint8)[symbols]]
