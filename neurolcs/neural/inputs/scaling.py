"""The map between the user's units and the learner's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_REACH = 1e9  # scaled values are held within this, so that float32 squares stay finite


@dataclass(frozen=True)
class Scaling:
    """scaled = (x - offset) / unit."""

    mode: str
    offset: Floats  #: (I,)
    unit: Floats  #: (I,)
    basis: Floats | None = None  #: (D, I) axes to project the scaled rows on

    def apply(self, block: Floats) -> Floats:
        """Scale `block` in place."""
        block -= self.offset
        block /= self.unit
        np.clip(block, -_REACH, _REACH, out=block)
        return block if self.basis is None else block @ self.basis.T

    def undo(self, block: Floats) -> Floats:
        return block * self.unit + self.offset


class ColumnStatistics:
    """Each column's range, mean and variance over its observed cells, from one pass."""

    def __init__(self, blocks: Iterable[Floats], n_columns: int) -> None:
        self.low, self.high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
        count, mean, scatter = np.zeros((3, n_columns))
        self.has_missing, self.is_binary = False, True
        for block in blocks:
            self.low = np.fmin(self.low, np.fmin.reduce(block))
            self.high = np.fmax(self.high, np.fmax.reduce(block))
            missing = np.isnan(block)
            if self.is_binary:
                self.is_binary = bool(((block == self.low) | (block == self.high) | missing).all())
            seen = np.full(n_columns, len(block))
            if gaps := bool(missing.any()):
                self.has_missing = True
                seen -= missing.sum(0)
                block[missing] = 0
            block_mean = block.sum(0) / np.maximum(seen, 1)
            block -= block_mean
            if gaps:
                block[missing] = 0
            share, shift = seen / np.maximum(count + seen, 1), block_mean - mean
            scatter += np.einsum("ij,ij->j", block, block) + shift**2 * count * share
            mean += shift * share
            count += seen
        self.low[count == 0] = self.high[count == 0] = 0
        self.varies = (self.high > self.low) & (scatter > 0)
        self.mean = np.where(self.varies, mean, self.low)
        self.variance = np.where(self.varies, scatter / np.maximum(count, 1), 0)

    def scaling(self, mode: str) -> Scaling:
        """Centre and scale to a mean variance of 1, or for "range", bring into [0, 1]."""
        if mode == "auto":
            mode = "shared" if self.share_a_unit() else "columns"
        ones = np.ones_like(self.mean)
        if mode == "range":
            if self.low.min() >= 0 and self.high.max() <= 1:
                return Scaling(mode, 0 * ones, ones)
            return Scaling(mode, self.low, np.where(self.varies, self.high - self.low, 1))
        variance = self.variance if mode == "columns" else self.variance.mean() * ones
        return Scaling(mode, self.mean, np.sqrt(np.where(variance > 0, variance, 1)))

    def share_a_unit(self) -> bool:
        """Whether most columns span the table's range, and the narrow ones are mostly blank."""
        low, high, mean = self.low[self.varies], self.high[self.varies], self.mean[self.varies]
        if len(low) < 2:
            return False
        span = (high - low) / (high.max() - low.min())
        level = (mean - low) / (high - low)
        busy = np.minimum(level, 1 - level)
        if np.median(span) < 0.4 or ((span < 0.15) & (busy > 0.05)).any():
            return False
        # Flags have no unit, but standardising many rare ones would drown the rest in noise.
        return not self.is_binary or bool((busy < 0.01).mean() > 0.1)
