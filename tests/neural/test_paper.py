"""The compiled paper's mode against a plain transcription, fed the same draws."""

import math
from dataclasses import dataclass, replace

import numba
import numpy as np
import pytest
import torch

from neurolcs import YCSAE, evolve_together, noisy_bits
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.paper import kernels
from neurolcs.neural.paper.runs import BLOCK_ROWS, COVER_TRIES, random_rules, take_steps
from neurolcs.neural.paper.sigmoid import Genome


class DoubleDraws(Draws):
    def uniform(self, *shape):
        return super().uniform(*shape).double()


@dataclass
class Rule:
    genes: np.ndarray
    error: float
    niche_size: float
    timestamp: int


def sigmoid(value):
    return 1 / (1 + np.exp(-value))


def spin(weights, uniform):
    remaining = (1 - uniform) * sum(weights)
    for index, weight in enumerate(weights):
        remaining -= weight
        if remaining <= 0:
            return index
    return len(weights) - 1


class Transcription:
    """The paper's text, one rule and one step at a time."""

    def __init__(self, n_inputs, settings, draws):
        self.n_inputs, self.settings, self.draws = n_inputs, settings, draws
        hidden = settings.n_components
        self.n_genes = hidden * (n_inputs + 1) + (n_inputs + 1) * (hidden + 1)
        self.time = self.covers = self.generations = self.matched = self.squared_error = 0
        self.rules = self.random_rules(settings.n_rules)

    def random_rules(self, count):
        weights = 2 * self.draws.uniform(count, self.n_genes).cpu().numpy() - 1
        return [Rule(w, self.n_inputs / 2, self.settings.n_rules / 2, self.time) for w in weights]

    def outputs(self, rule, row):
        first, second = np.split(rule.genes, [self.settings.n_components * (self.n_inputs + 1)])
        hidden = sigmoid(first.reshape(-1, self.n_inputs + 1) @ [*row, 1])
        return sigmoid(second.reshape(self.n_inputs + 1, -1) @ [*hidden, 1])

    def matches(self, rule, row):
        return self.outputs(rule, row)[-1] > 0.5

    def step(self, row):
        settings = self.settings
        self.time += 1
        match_set = [rule for rule in self.rules if self.matches(rule, row)]
        if not match_set:
            new = next(rule for rule in self.random_rules(COVER_TRIES) if self.matches(rule, row))
            sizes = [rule.niche_size for rule in self.rules]
            self.rules[spin(sizes, float(self.draws.uniform(1)))] = new
            match_set = [new]
            self.covers += 1
        for rule in match_set:
            error = math.sqrt(sum((row - self.outputs(rule, row)[:-1]) ** 2))
            self.matched += 1
            self.squared_error += error**2 / len(match_set)
            rule.error += settings.learning_rate * (error - rule.error)
            rule.niche_size += settings.learning_rate * (len(match_set) - rule.niche_size)
        wait = sum(self.time - rule.timestamp for rule in match_set) / len(match_set)
        if wait > settings.ga_threshold:
            self.evolve(match_set)

    def evolve(self, match_set):
        settings = self.settings
        self.generations += 1
        uniform = self.draws.uniform(4 + 4 * self.n_genes).cpu().numpy()
        whether, how_much = uniform[4:].reshape(2, 2, -1)
        for rule in match_set:
            rule.timestamp = self.time
        fitness = [1 / (rule.error**settings.fitness_exponent + 1) for rule in match_set]
        sizes = [rule.niche_size for rule in self.rules]
        for child in range(2):
            parent = match_set[spin(fitness, uniform[child])]
            change = (2 * how_much[child] - 1) * settings.mutation_size
            genes = parent.genes + change * (whether[child] < settings.mutation_rate)
            slot = spin(sizes, uniform[2 + child])
            self.rules[slot], sizes[slot] = replace(parent, genes=genes), 0


@pytest.mark.parametrize("chunk", [1, 7, 300])
@pytest.mark.parametrize(("n_rules", "threshold", "seed"), [(2, 4, 18), (30, 25, 0)])
def test_agrees_with_the_transcription_step_by_step(n_rules, threshold, seed, chunk, device):
    device = torch.device(device)
    settings = Settings(3, n_rules, True, threshold, 50, 0.05, 0.1, learning_rate=0.25)
    layout, draws = Genome(6, 3), DoubleDraws(seed, device)
    rules, totals = random_rules(layout, n_rules, settings, draws), 0
    plain = Transcription(6, settings, DoubleDraws(seed, device))
    X = noisy_bits(300, 6, random_state=0).astype(float)
    for start in range(0, len(X), chunk):
        x = torch.tensor(X[start : start + chunk], device=device)
        totals += take_steps(rules, x, start, layout, settings, draws)
        for row in X[start : start + chunk]:
            plain.step(row)
        for name in ("genes", "error", "niche_size", "timestamp"):
            expected = [getattr(rule, name) for rule in plain.rules]
            np.testing.assert_allclose(getattr(rules, name).cpu(), expected, rtol=1e-9)
    assert plain.generations > 10
    assert plain.covers > 0 or n_rules > 2 or device.type != "cpu"  # a GPU draws other numbers
    counts = [plain.matched, plain.covers, 2 * plain.generations, plain.covers]
    assert totals.tolist() == pytest.approx([len(X), plain.squared_error, *counts])


@pytest.mark.parametrize(("n_inputs", "n_hidden"), [(11, 5), (20, 12), (1, 1)])
def test_float32_agrees_with_the_transcription_across_blocks(n_inputs, n_hidden):
    device, X = torch.device("cpu"), np.random.default_rng(0).random((BLOCK_ROWS + 77, n_inputs))
    settings = Settings(n_hidden, 20, True, 10, 50, 0.05, 0.1, learning_rate=0.25)
    layout, draws = Genome(n_inputs, n_hidden), Draws(0, device)
    rules = random_rules(layout, 20, settings, draws)
    plain = Transcription(n_inputs, settings, DoubleDraws(0, device))
    take_steps(rules, torch.tensor(X, dtype=torch.float32), 0, layout, settings, draws)
    for row in X:
        plain.step(row)
    for name in ("genes", "error", "niche_size", "timestamp"):
        expected = [getattr(rule, name) for rule in plain.rules]
        np.testing.assert_allclose(getattr(rules, name), expected, atol=1e-5)


def test_the_float32_sigmoid_is_right_to_rounding():
    values = np.float32([*np.linspace(-50, 50, 20_001), -1e30, 1e30, -np.inf, np.inf])
    compiled = numba.njit(lambda value: kernels.sigmoid(value))
    expected = torch.tensor(values).double().sigmoid()
    np.testing.assert_allclose([compiled(value) for value in values], expected, rtol=0, atol=2e-7)


def test_a_run_does_not_depend_on_how_its_rows_are_cut():
    X = noisy_bits(1000, 11, random_state=0)
    whole, cut = (YCSAE.paper(n_rules=50, random_state=0, device="cpu") for _ in range(2))
    whole.partial_fit(X)
    for part in np.split(X, [300, 301, 338]):
        cut.partial_fit(part)
    for name, values in whole.rules_.items():
        assert torch.equal(values, cut.rules_[name]), name


def test_specificity_is_the_share_of_rows_that_a_rule_misses():
    X = noisy_bits(2000, 11, random_state=0)
    model = YCSAE.paper(n_rules=100, evolve=False, random_state=0).partial_fit(X)
    missed = 1 - model.match(X).mean(0)
    np.testing.assert_allclose(model.describe_rules().specificity, missed, atol=0.1)


def test_paper_has_the_published_constants():
    model = YCSAE.paper(random_state=0, ga_threshold=1e9).partial_fit(np.zeros((1, 11)))
    rules = model.describe_rules()
    assert (len(rules), model.rules_["genes"].shape[1]) == (1000, 5 * 12 + 12 * 6)
    unmatched = rules[~model.match(np.zeros((1, 11)))[0]]
    assert set(zip(unmatched.error, unmatched.niche_size, strict=True)) == {(5.5, 500)}
    names = ["ga_threshold", "mutation_rate", "mutation_size", "fitness_exponent", "learning_rate"]
    assert [YCSAE.paper().get_params()[name] for name in names] == [25, 0.05, 0.1, 50, 0.2]


def test_evolution_lowers_the_error(device):
    X = noisy_bits(12_000, 11, random_state=0)
    errors = [
        YCSAE.paper(n_rules=100, evolve=evolve, random_state=0, device=device)
        .partial_fit(X)
        .describe_rules()
        .error.median()
        for evolve in (True, False)
    ]
    assert errors[0] < 0.8 * errors[1]


def test_fitness_survives_errors_whose_power_overflows():
    """Errors are near 10, and 10 ** 50 is no float32. The transcription's float64 can hold it."""
    device, X = torch.device("cpu"), noisy_bits(200, 400, random_state=0)
    settings = Settings(3, 20, True, 10, 50, 0.05, 0.1, learning_rate=0.25)
    layout, draws = Genome(400, 3), Draws(0, device)
    rules = random_rules(layout, 20, settings, draws)
    plain = Transcription(400, settings, DoubleDraws(0, device))
    take_steps(rules, torch.tensor(X, dtype=torch.float32), 0, layout, settings, draws)
    for row in X.astype(float):
        plain.step(row)
    assert (rules.error**50).isinf().all()
    assert plain.generations > 10
    np.testing.assert_allclose(rules.genes, [rule.genes for rule in plain.rules], atol=1e-5)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_runs_evolved_together_equal_runs_evolved_alone(n_threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    tables = [noisy_bits(2100, 8, random_state=seed) for seed in range(3)]
    together = [YCSAE.paper(n_rules=40, random_state=seed, device="cpu") for seed in range(3)]
    evolve_together(together, tables)
    for seed, (model, table) in enumerate(zip(together, tables, strict=True)):
        alone = YCSAE.paper(n_rules=40, random_state=seed, device="cpu").partial_fit(table)
        assert torch.equal(model.rules_["genes"], alone.rules_["genes"])
        np.testing.assert_allclose(model.transform(table), alone.transform(table), atol=1e-5)
    with pytest.raises(ValueError, match="equal settings"):
        evolve_together([together[0], YCSAE.paper(n_rules=30)], tables[:2])
