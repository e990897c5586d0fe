"""An embedding that begins with some given columns, and fills up with the data's own axes."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.subspaces import pca
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.storage import saved_as

_LANDMARKS = 128  # that the way back bends through


@dataclass(frozen=True)
class Maps:
    """All are float64, on the CPU. The K given columns come to k ≤ H of the embedding's."""

    weight_names: ClassVar[tuple[str, ...]] = ("forward",)

    forward: Tensor = saved_as("forward")  #: (K + E + 1, H) from those columns, the data and 1
    landmarks: Tensor = saved_as("landmarks")  #: (L, k), or (L, H) if k is 0
    reach: Tensor = saved_as("reach")  #: 0-d, the squared distance over which one fades
    back: Tensor = saved_as("back")  #: (H + L, D) from the embedding and the landmarks' shares

    @classmethod
    def fit(
        cls,
        columns: Tensor,
        x: Tensor,
        inputs: Tensor,
        n_components: int,
        draws: Draws,
        *,
        rest: float | None = None,
    ) -> "Maps":
        """Spare dimensions take the principal axes of what `columns`, (B, K), leave of `x`, (B, E).

        They keep their length, or together get the deviation `rest`. The way back leads to
        `inputs`, (B, D).
        """
        n_rows, n_columns = columns.shape
        everything = pad(torch.cat([columns, x], 1), (0, 1), value=1.0)
        forward = torch.eye(everything.shape[1], n_columns, dtype=x.dtype)
        if n_columns > n_components:
            forward = forward @ pca(columns.float(), n_components, draws)[0].axes[0].T.double()
        elif (n_spare := min(n_components - n_columns, x.shape[1])) > 0:
            known = pad(columns, (0, 1), value=1.0)
            explained = ridge(known, x)
            planes = pca((x - known @ explained).float(), n_spare, draws)[0]
            axes = planes.axes[0].T.double()
            if rest is not None:
                axes = axes * rest / (planes.spread.sum().double() + TINY).sqrt()
            taken = -explained @ axes
            forward = torch.cat([forward, torch.cat([taken[:-1], axes, taken[-1:]])], 1)

        z = everything @ forward
        landmarks = z[draws.permutation(n_rows)[:_LANDMARKS], : n_columns or None]
        nearest = torch.cdist(z[:, : n_columns or None], landmarks).amin(1)
        maps = cls(forward, landmarks, 4 * nearest.square().mean() + 0.02, z[:0])
        return replace(maps, back=ridge(maps.features(z), inputs))

    def embed(self, columns: Tensor, x: Tensor) -> Tensor:
        """(B, H), in the type of the maps and on their device."""
        x = x[:, : len(self.forward) - columns.shape[1] - 1]  # any more are not part of it
        both = torch.cat([columns.to(self.forward), x.to(self.forward)], 1)
        return torch.addmm(self.forward[-1], both, self.forward[:-1])

    def invert(self, z: Tensor) -> Tensor:
        return self.features(z[:, : self.forward.shape[1]].cpu().double()) @ self.back

    def features(self, z: Tensor) -> Tensor:
        near = z[:, : self.landmarks.shape[1]].clamp(-1e50, 1e50)
        distance = torch.cdist(near, self.landmarks, compute_mode="donot_use_mm_for_euclid_dist")
        return torch.cat([z, (distance.square() / -self.reach).softmax(1)], 1)


def ridge(features: Tensor, x: Tensor) -> Tensor:
    """(K, D): the weights that take `features`, (B, K), nearest to `x`, (B, D)."""
    gram = features.T @ features
    gram.diagonal().mul_(1 + 1e-3).add_(1e-9)
    return torch.linalg.solve(gram, features.T @ x)
