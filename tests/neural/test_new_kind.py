"""A new kind of rule is one file: this one gives boxes that predict a constant to the engine."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.datasets import make_moons
from torch import Tensor

import neurolcs
from neurolcs import NeuralAnticipator
from neurolcs.neural.bodies.base import VotingBody
from neurolcs.neural.conditions.base import Condition, Matcher
from neurolcs.neural.engine.niches import GENERAL, Niches
from neurolcs.neural.engine.population import RuleKind
from neurolcs.neural.predictors import PerceptronPredictor, Predictor
from neurolcs.storage import saved_as


class Boxes(Matcher):
    def __init__(self, box):
        self.box = box

    def distance(self, x):
        return ((x[:, None] - self.box.middle) / self.box.reach).abs().amax(2)

    def match(self, x):
        return self.distance(x) < 1

    def rank(self, x, k, *, general=True):
        distance = self.distance(x)
        distance[:, GENERAL] = 1.0 if general else torch.inf
        cost, rule = distance.topk(k, largest=False)
        code = cost[..., None][..., :0]
        return Niches(rule, code, torch.zeros_like(cost), cost, cost < 1, (distance < 1).sum(1))


@dataclass
class Box(Condition):
    middle: Tensor = saved_as("middle")
    reach: Tensor = saved_as("reach")

    @classmethod
    def cover_all(cls, pool, context):
        return cls(pool[:1] * 0, pool[:1] * 0 + 1e9), pool.new_ones(1)

    @classmethod
    def cover(cls, x, pool, n_rules, context):
        return cls(x.clone(), torch.full_like(x, 0.3)), x.new_ones(len(x))

    def matcher(self, rules, settings, dtype):
        return Boxes(self)

    def vary(self, rules, x, pool, n_rules, context):
        self.middle.lerp_(x, rules.mutation_rate[:, None])


@dataclass
class Constant(VotingBody):
    value: Tensor = saved_as("value")

    @classmethod
    def start(cls, rules, batch, context):
        return cls(batch.targets.mean(0).repeat(len(rules), 1))

    def forward(self, rules, niches, x):
        return self.value[niches.rule].to(x.dtype)

    def learn(self, rules, lesson, context):
        mass = lesson.pairs.total(lesson.weight)[:, None]
        wanted = lesson.pairs.sum(lesson.batch.targets, lesson.weight)
        self.value += (wanted - mass * self.value) / (mass + 2)

    def vary(self, rules, population, context):
        pass

    def n_outputs(self, rules):
        return self.value.shape[1]


class BoxPredictor(Predictor):
    kind, automatic = RuleKind(Box, Constant), PerceptronPredictor.automatic


def test_it_learns_evolves_streams_and_is_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(NeuralAnticipator, "_system_class", lambda *_: BoxPredictor)
    X, y = make_moons(1500, noise=0.1, random_state=0)
    logged = X[:, :1], X[:, 1], X[:, :1] + y[:, None]  # the observation rises in one of the moons
    first, more, test = (
        [part[rows] for part in logged] for rows in np.split(range(1500), [800, 1000])
    )
    model = NeuralAnticipator(n_rules=150, random_state=0, device="cpu").fit(first)
    model.partial_fit(*more).save(tmp_path / "model")
    assert {"middle", "reach", "value"} < set(model.rules_)
    assert -model.score(test) < 0.05  # a straight line gets 0.09
    assert model.describe_rules().mutation_rate.nunique() > 3
    loaded = neurolcs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(*test[:2]), model.predict(*test[:2]))
