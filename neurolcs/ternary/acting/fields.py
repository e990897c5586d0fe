"""The fields of packed observations."""

import numpy as np

from neurolcs.envs.encoding import Encoding
from neurolcs.ternary.acting.kernels.hashing import number_rows
from neurolcs.ternary.layout import Words
from neurolcs.ternary.packing import pack, unpack


class Fields:
    """The F parts of an observation of W words."""

    def __init__(self, encoding: Encoding) -> None:
        self.widths, self.n_bits = np.array(encoding.widths), encoding.n_bits
        self.are_one_hot = encoding.kind == "one-hot"
        self.everything = self.mask(np.ones(len(self), bool))
        self._starts = np.cumsum(self.widths) - self.widths

    def __len__(self) -> int:
        return len(self.widths)

    def mask(self, chosen: Words) -> Words:
        """(W,) the bits of the `chosen` fields, (F,) of bool."""
        return pack(np.repeat(chosen, self.widths))

    def only(self, field: int) -> Words:
        return self.mask(np.arange(len(self)) == field)

    def values(self, observations: Words, field: int) -> Words:
        """(n,) a number for each value that a field has in `observations` (n, W)."""
        bits = self.only(field)
        words = np.flatnonzero(bits)
        return number_rows(observations[:, words] & bits[words])[0]

    def touched(self, words: Words) -> Words:
        """(..., F) whether each field has a bit that is set in `words` (..., W)."""
        return np.maximum.reduceat(unpack(words, self.n_bits), self._starts, axis=-1).view(bool)
