"""A convolutional autoencoder and classifier, each trained for a given time.

Images are (n, h, w) or (n, h, w, c) arrays, and signals are images of height 1.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from experiments.protocol import clock
from experiments.reduction.broad import Task

PEAK_RATE, WARM_UP = 1e-2, 0.2  # of the one cycle; the share of its time in which the rate rises
LARGE_SIDE = 64  # from which the classifier's first layer has a stride, to afford more steps


def as_tensors(task: Task) -> list[Tensor]:
    """The training and test images, (n, c, h, w), each channel standardised."""
    both = [X.reshape(*X.shape[:3], -1) for X in (task.train, task.test)]
    mean, spread = (f(both[0], (0, 1, 2), np.float64) for f in (np.mean, np.std))
    return [torch.tensor((X - mean) / spread).float().permute(0, 3, 1, 2) for X in both]


def one_cycle(
    network: nn.Module, loss: Callable[[Tensor], Tensor], n_rows: int, budget: float, decay: float
) -> None:
    """Lower the `loss` of batches of row numbers, by a cycle that ends as the time does."""
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    n_batches = math.ceil(n_rows / (64 if n_rows > 2000 else 32))
    torch.set_flush_denormal(True)  # or Adam's idle moments slow the peer down
    started, batches = clock(), []
    while (done := (clock() - started) / budget) < 1:
        batches = batches or list(torch.randperm(n_rows).tensor_split(n_batches))
        height = min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.param_groups[0].update(lr=PEAK_RATE * height, betas=(0.95 - height / 10, 0.99))
        optimiser.zero_grad()
        loss(batches.pop()).backward()
        optimiser.step()
    torch.set_flush_denormal(False)
    network.eval().requires_grad_(False)


def apply(network: nn.Module, images: Tensor) -> np.ndarray:
    return torch.cat([network(batch) for batch in images.split(256)]).numpy()


def along(images: Tensor, size: int, on_signals: int, flat: int = 1) -> tuple[int, int]:
    """A layer's size along both axes. Along the height of a signal it is `flat`."""
    return (size, size) if images.shape[2] > 1 else (flat, on_signals)


def shifted(images: Tensor) -> Tensor:
    """The batch moved by up to a fourteenth of each side, with its edges repeated."""
    height, width = images.shape[2:]
    rows, columns = (
        (torch.arange(side) + torch.randint(-(side // 14), side // 14 + 1, ())).clamp(0, side - 1)
        for side in (height, width)
    )
    return images[:, :, rows][..., columns].contiguous(memory_format=torch.channels_last)


def classify(
    task: Task, seed: int, budget: float, channels: int, average: bool, shift: bool
) -> np.ndarray:
    """The test images' classes, by three layers whose last is flattened, or else averaged."""
    torch.manual_seed(seed)
    (train, test), y = as_tensors(task), torch.tensor(task.y_train)
    is_large = min(train.shape[2:]) >= LARGE_SIDE
    network, n_inputs = nn.Sequential(), train.shape[1]
    for depth in range(3):
        stride, n_outputs = 2 if is_large and depth == 0 else 1, channels << depth
        kernel = along(train, 2 * stride + 1, 7)
        padding = kernel[0] // 2, kernel[1] // 2
        network.append(nn.Conv2d(n_inputs, n_outputs, kernel, stride, padding, bias=False))
        if depth < 2 or not average:
            network.append(nn.MaxPool2d(along(train, 2, 2), ceil_mode=True))
        network.extend([nn.BatchNorm2d(n_outputs), nn.ReLU()])
        n_inputs = n_outputs
    network.extend([nn.AdaptiveAvgPool2d(1) if average else nn.Dropout(0.2), nn.Flatten()])
    network.append(nn.Linear(network(train[:2]).shape[1], int(y.max()) + 1))

    def loss(rows: Tensor) -> Tensor:
        outputs = network(shifted(train[rows]) if shift else train[rows])
        return nn.functional.cross_entropy(outputs, y[rows], label_smoothing=0.1)

    one_cycle(network, loss, len(train), budget, decay=0.05)
    return apply(network, test).argmax(1)


def encode(
    task: Task, seed: int, budget: float, n_components: int, channels: int, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """The training and test codes of an autoencoder whose layers each halve the sides."""
    torch.manual_seed(seed)
    train, test = as_tensors(task)
    depth += min(train.shape[2:]) >= LARGE_SIDE
    widths = [train.shape[1], *(channels << layer for layer in range(depth))]
    geometry = {"stride": along(train, 2, 2), "padding": along(train, 1, 3, flat=0)}
    down = partial(nn.Conv2d, kernel_size=along(train, 3, 7), **geometry)
    up = partial(nn.ConvTranspose2d, kernel_size=along(train, 4, 8), **geometry)
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for layer in range(depth):
        outer, inner = widths[layer : layer + 2]
        encoder.extend([down(outer, inner), nn.BatchNorm2d(inner), nn.LeakyReLU(0.1)])
        decoder = nn.Sequential(
            nn.BatchNorm2d(inner), nn.LeakyReLU(0.1), up(inner, outer), *decoder
        )
    shape = encoder(train[:2]).shape[1:]
    encoder.extend([nn.Flatten(), nn.Linear(shape.numel(), n_components)])
    widen = nn.Linear(n_components, shape.numel()), nn.Unflatten(1, shape)
    network = nn.Sequential(encoder, *widen, decoder)

    def loss(rows: Tensor) -> Tensor:
        outputs = network(images := train[rows])  # whose sides are rounded up
        return nn.functional.mse_loss(outputs[..., : train.shape[2], : train.shape[3]], images)

    one_cycle(network, loss, len(train), budget, decay=0.01)
    return apply(encoder, train), apply(encoder, test)
