"""The paper's MCSL and YCSL, written out plainly with strings and lists.

It shares no code with the kernels, only the order in which it draws random numbers.
"""

import math
from dataclasses import dataclass, replace


@dataclass
class Rule:
    condition: str
    action: int
    anticipation: str
    rates: list[float]
    fitness: float = 10.0
    error: float = 10.0
    niche_size: float = 10.0
    last_ga: int = 0
    awaits_cover: bool = False

    def matches(self, state):
        return all(symbol in ("#", bit) for symbol, bit in zip(self.condition, state, strict=True))

    def anticipate(self, state):
        pairs = zip(self.anticipation, state, strict=True)
        return "".join(bit if symbol == "#" else symbol for symbol, bit in pairs)


def roulette(weights, draw):
    target = draw * sum(weights)
    for index, weight in enumerate(weights):
        if target < weight:
            return index
        target -= weight
    return int(draw * len(weights))  # every weight is zero


class Reference:
    def __init__(self, settings, rules, n_actions, rng):
        self.settings, self.rules, self.n_actions, self.rng = settings, rules, n_actions, rng
        self.action_bits = math.ceil(math.log2(n_actions))
        self.time = self.n_covers = self.n_ga_calls = 0

    def trial(self, state, move):
        """One step from `state`, where `move(action)` gives the next."""
        offered = sorted({rule.action for rule in self.rules if rule.matches(state)})
        choices = offered or range(self.n_actions)
        action = choices[int(self.rng.random() * len(choices))]
        if not offered:
            self.cover(state, action)
        action_set = [rule for rule in self.rules if rule.matches(state) and rule.action == action]
        outcome = move(action)
        for rule in action_set:
            if rule.awaits_cover:
                rule.anticipation, rule.awaits_cover = (
                    self.cover_anticipation(state, outcome),
                    False,
                )
        self.time += 1
        self.reinforce(action_set, state, outcome)
        if self.settings.ga == "global":
            if self.rng.random() < self.settings.ga_rate:
                self.ga(self.rules)
        elif (
            sum(self.time - r.last_ga for r in action_set) / len(action_set)
            > self.settings.ga_threshold
        ):
            for rule in action_set:
                rule.last_ga = self.time
            self.ga(action_set)

    def random_symbol(self):
        draw, wild = self.rng.random(), self.settings.wildcard_rate
        return "#" if draw < wild else "0" if draw < wild + (1 - wild) / 2 else "1"

    def maybe_wild(self, bit):
        return "#" if self.rng.random() < self.settings.wildcard_rate else bit

    def cover(self, state, action):
        self.n_covers += 1
        rates = [math.exp(-self.rng.standard_exponential()) for _ in self.rules[0].rates]
        condition = "".join(map(self.maybe_wild, state))
        anticipation = "".join(self.random_symbol() for _ in state)
        waits = self.settings.anticipation_cover is not None
        self.insert(
            Rule(condition, action, anticipation, rates, last_ga=self.time, awaits_cover=waits)
        )

    def cover_anticipation(self, state, outcome):
        anywhere = self.settings.anticipation_cover == "anywhere"
        return "".join(
            self.maybe_wild(after) if anywhere or before == after else after
            for before, after in zip(state, outcome, strict=True)
        )

    def reinforce(self, action_set, state, outcome):
        beta = self.settings.learning_rate
        for rule in action_set:
            payoff = 1000 if rule.anticipate(state) == outcome else 0
            rule.error += beta * ((1000 - payoff) - rule.error)  # equation 3
            if self.settings.accuracy_based:
                rule.niche_size += beta * (len(action_set) - rule.niche_size)  # equation 4
            else:
                rule.fitness += beta * (payoff / len(action_set) - rule.fitness)  # equation 1

    def fitness(self, rule):
        if self.settings.accuracy_based:
            return 1 / (rule.error**self.settings.fitness_exponent + 1)
        return rule.fitness

    def ga(self, candidates):
        self.n_ga_calls += 1
        weights = [self.fitness(rule) for rule in candidates]
        children = []
        for parent in [candidates[roulette(weights, self.rng.random())] for _ in range(2)]:
            if self.settings.reproduction_cost == "halve":
                parent.fitness /= 2
            elif self.settings.reproduction_cost == "default":
                parent.fitness = 10.0
            children.append(replace(parent, last_ga=self.time, awaits_cover=False))
        genomes = [self.genome(child) for child in children]
        if self.rng.random() < self.settings.crossover_rate:
            cut = 1 + int(self.rng.random() * (len(genomes[0]) - 1))
            genomes = [genomes[0][:cut] + genomes[1][cut:], genomes[1][:cut] + genomes[0][cut:]]
            for name in ("fitness", "error", "niche_size"):
                mean = sum(getattr(child, name) for child in children) / 2
                for child in children:
                    setattr(child, name, mean)
        for child, genome in zip(children, genomes, strict=True):
            self.mutate(child, genome)
            self.insert(child)

    def rate_numbers(self, n_bits):
        """Which of a rule's own rates governs each gene."""
        parts = [0] * n_bits + [1] * self.action_bits + [2] * n_bits
        by_kind = {"parts": parts, "genes": list(range(len(parts)))}
        return by_kind.get(self.settings.mutation, [0] * len(parts))

    def genome(self, rule):
        """A (symbol, rate) pair for each gene. The action's lowest bit comes first."""
        action = "".join(str(rule.action >> bit & 1) for bit in range(self.action_bits))
        rates = rule.rates or [self.settings.mutation_rate]
        numbers = self.rate_numbers(len(rule.condition))
        symbols = rule.condition + action + rule.anticipation
        return [(symbol, rates[number]) for symbol, number in zip(symbols, numbers, strict=True)]

    def mutate(self, child, genome):
        n_bits, per_gene = len(child.condition), self.settings.mutation == "genes"
        numbers = self.rate_numbers(n_bits)
        shared = self.rng.standard_normal() if per_gene else 0
        child.rates = [
            min(genome[numbers.index(number)][1] * math.exp(shared + self.rng.standard_normal()), 1)
            for number in range(len(child.rates))
        ]
        rates, symbols = child.rates or [self.settings.mutation_rate], ""
        for gene, (symbol, _) in enumerate(genome):
            draw = math.exp(-self.rng.standard_exponential()) if per_gene else self.rng.random()
            if draw < rates[numbers[gene]]:
                in_action = n_bits <= gene < n_bits + self.action_bits
                symbol = str(1 - int(symbol)) if in_action else self.random_symbol()
            symbols += symbol
        child.condition, child.anticipation = symbols[:n_bits], symbols[-n_bits:]
        child.action = int(symbols[n_bits:-n_bits][::-1], 2) % self.n_actions

    def insert(self, rule):
        weights = [
            other.niche_size if self.settings.accuracy_based else 1 / (other.fitness + 1)
            for other in self.rules
        ]
        self.rules[roulette(weights, self.rng.random())] = rule
