"""A network of three hidden layers in each rule, which suits smooth dynamics and many rows.

It is trained by SOAP (Vyas and others, 2024): Adam, in the eigenbases of a layer's gradient. On
small smooth problems that gets much further than Adam in the same time.

The step size falls as learning goes on. While it is high, only the general rule's network learns,
and the others copy it: what they would all have to learn is learnt once. Then each specialises.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import pad, silu

from neurolcs.neural.bodies.base import Review, VotingBody
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.niches import GENERAL, Batch, Lesson, Niches
from neurolcs.neural.engine.population import AnyRules, RuleTensors
from neurolcs.neural.engine.settings import Context
from neurolcs.storage import saved_as

_RECALL = 0.99  # of SOAP's running squares: longer is steadier, and slower to adapt
# The first step size, the one from which each rule learns for itself, and the last.
_FIRST, _SPECIALISING, _LAST = 0.01, 0.0005, 0.00005
_NOISY = 0.02  # a share of the variance that stays unexplained
_JITTER = 0.05  # the share by which long steps move held-out error by chance: more cools slower
_FEW_ROWS = 800  # which a network can learn by heart within a few rounds
_COOLING_STEPS = 14_000  # over which the step size falls: more are slower and more exact
_GENERAL_BATCH, _SPECIAL_BATCH = 384, 96  # rows that a rule draws for one gradient step
_ROWS_A_STEP = 32  # of a batch, for each gradient step: fewer learn more from it, and cost time


@dataclass
class Soap(RuleTensors):
    """The optimiser's state for one layer of (N, A, B) weights. Offspring inherit it."""

    mean: Tensor = saved_as("mean")  #: (N, A, B) of the gradient
    square: Tensor = saved_as("square")  #: (N, A, B) of the gradient, in the eigenbases
    left: Tensor = saved_as("left")  #: (N, A, A) the gradient's scatter on that side
    right: Tensor = saved_as("right")  #: (N, B, B)
    u: Tensor = saved_as("u")  #: (N, A, A) the eigenbasis of `left`
    v: Tensor = saved_as("v")  #: (N, B, B) and that of `right`

    @classmethod
    def start(cls, weights: Tensor) -> Self:
        count, a, b = weights.shape
        shapes = (a, b), (a, b), (a, a), (b, b), (a, a), (b, b)
        return cls(*(weights.new_zeros(count, *shape) for shape in shapes))

    def refresh(self) -> None:
        """Find the eigenbases again."""
        for scatter, basis in ((self.left, self.u), (self.right, self.v)):
            basis.copy_(torch.linalg.eigh(scatter.double()).eigenvectors)

    def step(self, weights: Tensor, gradient: Tensor, size: Tensor) -> None:
        self.left.baddbmm_(gradient, gradient.mT, beta=_RECALL)
        self.right.baddbmm_(gradient.mT, gradient, beta=_RECALL)
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_((self.u.mT @ gradient @ self.v).square_().add_(1e-30), 1 - _RECALL)
        turned = (self.u.mT @ self.mean @ self.v).div_(self.square.sqrt()).clamp_(-1, 1)
        weights.baddbmm_(self.u @ turned.mul_(size), self.v.mT, alpha=-1)


@dataclass
class Perceptron(VotingBody):
    """Inputs, three layers of M SiLU nodes, O linear outputs. A layer's last row is its biases."""

    stream_passes: ClassVar[int] = 8

    first: Tensor = saved_as("first")  #: (N, I + 1, M)
    second: Tensor = saved_as("second")  #: (N, M + 1, M)
    third: Tensor = saved_as("third")  #: (N, M + 1, M)
    last: Tensor = saved_as("last")  #: (N, M + 1, O)
    first_soap: Soap = saved_as("optimiser.first")
    second_soap: Soap = saved_as("optimiser.second")
    third_soap: Soap = saved_as("optimiser.third")
    last_soap: Soap = saved_as("optimiser.last")
    size: Tensor = saved_as("size")  #: (N,) int64, how many of the third layer's nodes are in use
    bias: Tensor = saved_as("bias")  #: (N, O) the mean target of the first rows
    step_size: Tensor = saved_as("step_size")  #: 0-d
    least_error: Tensor = saved_as("least_error")  #: 0-d, on held-out rows

    @classmethod
    def start(cls, rules: AnyRules, batch: Batch, context: Context) -> Self:
        count, draws, n_nodes = len(rules), context.draws, context.settings.n_nodes
        size = n_nodes - draws.integers(n_nodes // 4 + 1, count)
        size[GENERAL] = n_nodes - n_nodes // 4
        fans_in = batch.x.shape[1] + 1, n_nodes + 1, n_nodes + 1
        first, second, third = (draws.normal(count, n, n_nodes) / n**0.5 for n in fans_in)
        last = first.new_zeros(count, n_nodes + 1, batch.targets.shape[1])
        return cls(
            *(first, second, third, last),
            *(Soap.start(first), Soap.start(second), Soap.start(third), Soap.start(last)),
            size=size,
            bias=batch.targets.mean(0).repeat(count, 1),
            step_size=last.new_full((), _FIRST) * min(1.0, max(0.2, context.horizon / _FEW_ROWS)),
            least_error=last.new_full((), 1e30),
        )

    def forward(self, rules: AnyRules, niches: Niches, x: Tensor) -> Tensor:
        every = self._activate(x.expand(len(rules), -1, -1), self._used())[1][-1]
        every = (every + self.bias[:, None]).transpose(0, 1)
        return every.gather(1, niches.rule[..., None].expand(-1, -1, every.shape[2]))

    def learn(self, rules: AnyRules, lesson: Lesson, context: Context) -> None:
        """Each rule draws its own batches from the lesson, by its weights."""
        x, n_steps = lesson.x, -(-len(lesson.x) // _ROWS_A_STEP)
        alone = bool(self.step_size > _SPECIALISING)
        self._cool(n_steps / _COOLING_STEPS)
        wheels = x.new_zeros(len(x), len(rules))
        wheels = wheels.scatter_add_(1, lesson.learners.rule, lesson.weight).T
        if alone:
            learners = self._map(lambda tensor: tensor[: GENERAL + 1] if tensor.ndim else tensor)
            wheels, batch = wheels[: GENERAL + 1], _GENERAL_BATCH
            for _, soap in learners._layers():  # the others keep the bases that they are given
                soap.refresh()
        else:
            learners, batch, n_steps = self, _SPECIAL_BATCH, -(-n_steps // 6)
        uniform = context.draws.uniform(len(wheels), n_steps * batch)
        drawn = operators.roulette(wheels.contiguous(), uniform)
        drawn = drawn.view(len(wheels), n_steps, batch).transpose(0, 1)
        step_size = self.step_size * (wheels.sum(1) / 16).clamp_max(1)
        learners._train(x[drawn], lesson.batch.targets[drawn], step_size[:, None, None])
        for weights, soap in self._layers() if alone else ():
            for tensor in (weights, *soap.tensors()):
                tensor[GENERAL + 1 :] = tensor[GENERAL]

    def vary(self, rules: AnyRules, population: AnyRules, context: Context) -> None:
        """Grow or shrink the third layer with probability μ, by up to a quarter of its limit.

        The nodes that came from the general rule stay: losing one undoes its training.
        """
        limit, uniform = context.settings.n_nodes, context.draws.uniform(2, len(self.size))
        size = operators.mutate(self.size.float(), rules.mutation_rate, limit / 4, uniform)
        self.size = size.round().long().clamp(1, limit)
        self.size.clamp_min_(population.body.size[GENERAL])

    def inherit(self, old: Self) -> None:
        """Give every rule the network of `old`'s general rule, whose inputs and outputs are the
        first of these. The further ones start silent."""
        for (weights, _), (learnt, _) in zip(self._layers(), old._layers(), strict=True):
            n_inputs, n_outputs = learnt.shape[1] - 1, learnt.shape[2]
            weights.zero_()
            weights[:, :n_inputs, :n_outputs] = learnt[GENERAL, :-1]
            weights[:, -1, :n_outputs] = learnt[GENERAL, -1]
        self.bias[:, : old.bias.shape[1]] = old.bias[GENERAL]

    def n_outputs(self, rules: AnyRules) -> int:
        return self.bias.shape[1]

    def describe(self) -> dict[str, Tensor]:
        return {"n_hidden": self.size}

    def review(self, rules: AnyRules, held_out: Batch, context: Context) -> Review:
        """Cool faster if held-out error has not fallen, and at once if noise is being learnt.

        A fit ends soon after it has cooled, so this is where `tolerance` sets its length.
        """
        review = super().review(rules, held_out, context)
        if review.error < self.least_error * (1 - (context.settings.tolerance - _JITTER)):
            self._cool(1 / 80)
        elif review.error < self.least_error or self.least_error < _NOISY * self.n_outputs(rules):
            self._cool(1 / 40)
        else:
            overfitting = context.horizon < _FEW_ROWS or rules.error[GENERAL] < 0.9 * review.error
            self._cool(1.0 if overfitting else 1 / 5)
        self.least_error.clamp_max_(review.error)
        return review._replace(counts=float(self.step_size) <= 1.01 * _LAST)

    def meet_call(self, rules: AnyRules, batch: Batch, context: Context) -> None:
        """Lengthen the steps again if the error on a stream's new rows has jumped."""
        error = self.test(rules, batch, context.settings).mean()
        if error > 4 * self.least_error:
            wanted = _FIRST * (100 * error / self.n_outputs(rules)).sqrt()
            self.step_size.clamp_min_(wanted.clamp(_SPECIALISING, _FIRST))
        self.least_error.lerp_(error, min(1.0, len(batch.x) / 256))

    def _cool(self, share: float) -> None:
        span = torch.where(self.step_size > _SPECIALISING, share * _FIRST, share * (_FIRST / 3))
        self.step_size.sub_(span).clamp_min_(_LAST)

    def _layers(self) -> list[tuple[Tensor, Soap]]:
        return [
            (self.first, self.first_soap),
            (self.second, self.second_soap),
            (self.third, self.third_soap),
            (self.last, self.last_soap),
        ]

    def _used(self) -> Tensor:
        """(N, 1, M): 1 for each node of the third layer that is in use."""
        nodes = torch.arange(self.third.shape[2], device=self.size.device)
        return (nodes < self.size[:, None, None]).float()

    def _activate(self, x: Tensor, used: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's inputs, with a constant, and its sums. `x` is (N, B, I)."""
        inputs: list[Tensor] = []
        sums: list[Tensor] = []
        for depth, (weights, _) in enumerate(self._layers()):
            x = x if depth == 0 else silu(sums[-1]) if depth < 3 else silu(sums[-1]).mul_(used)
            inputs.append(pad(x, (0, 1), value=1.0))
            sums.append(inputs[-1] @ weights.to(x.dtype))
        return inputs, sums

    def _train(self, x: Tensor, targets: Tensor, step_size: Tensor) -> None:
        """S steps of backpropagation. `x` is (S, N, B, I), and `step_size` is (N, 1, 1)."""
        layers, used, targets = self._layers(), self._used(), targets - self.bias[:, None]
        for rows, wanted in zip(x.unbind(), targets.unbind(), strict=True):
            inputs, sums = self._activate(rows, used)
            slope = (sums[-1] - wanted).clamp_(-10, 10)
            for depth, (weights, soap) in reversed(list(enumerate(layers))):
                gradient = inputs[depth].mT @ slope
                if depth:
                    slope = torch.ops.aten.silu_backward(
                        slope @ weights[:, :-1].mT, sums[depth - 1]
                    )
                    slope = slope.mul_(used) if depth == 3 else slope
                soap.step(weights, gradient, step_size)
        self.last[:, :-1] *= used.mT  # so that a node which joins later starts silent
