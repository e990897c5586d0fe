"""One learner's state: its tensors, its random generator, and the calls into the kernels."""

import math
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.resources import require_memory
from neurolcs.ternary import layout, saved_names
from neurolcs.ternary.layout import N_OUTCOMES, NICHE, RULE, Memory, Record, Rules, Words
from neurolcs.ternary.packing import pack
from neurolcs.ternary.rulebase import Rulebase
from neurolcs.ternary.settings import MAX_AUTO_RULES, STRUCTURAL, Settings

_REDRAWS_PER_CHILD = 1.5  # with mutation_rate="auto"
_NO_ACTIONS = np.empty(0, np.int64)


class Learner:
    """A rulebase and a memory, both empty at first. Numba is imported at the first step.

    The tensors have their full size from the start, but pages that stay unused cost nothing.
    """

    def __init__(self, settings: Settings, n_bits: int, n_actions: int, seed: int) -> None:
        self.settings, self.n_bits, self.n_actions = settings, n_bits, n_actions
        self.rng = np.random.Generator(np.random.SFC64(seed))
        self.run = np.zeros(1, layout.RUN)[0]
        self._set_constants()
        n_rules, n_niches = (
            -(-int(self.run[n]) // 512) * 512 for n in ("max_rules", "memory_size")
        )
        n_words, n_sets = -(-n_bits // 64), 2 * n_bits + n_actions + 1
        n_rates = (0, 1, 3, 2 * n_bits + int(self.run["action_bits"]))[self.run["mutation"]]
        shapes = {
            "rules.genes": (n_rules + 2, 2, 2, n_words),
            "rules.traits": (n_rules + 2, RULE.itemsize // 8),
            "rules.log_rates": (n_rules + 2, n_rates),
            "rules.wheels": (2, n_rules),
            "rules.block_sums": (2, n_rules // 64),
            "rules.match_index": (n_sets, n_rules // 64),
            "rules.members": (max(n_rules, n_actions) + layout.SLACK,),
            "rules.odds": (n_rules,),
            "memory.observations": (n_niches, n_words),
            "memory.niches": (n_niches, NICHE.itemsize // 8),
            "memory.outcomes": (n_niches, N_OUTCOMES, n_words),
            "memory.counts": (n_niches, N_OUTCOMES),
            "memory.match_index": (n_sets, n_niches // 64),
            "memory.members": (n_niches + layout.SLACK,),
            "memory.cover_queue": (n_niches,),
        }
        n_bytes = 8 * sum(map(math.prod, shapes.values()))
        what = f"room for {n_rules:,} rules and {n_niches:,} transitions of {n_bits:,} bits"
        require_memory(n_bytes, what, "lower n_rules or memory_size", torch.device("cpu"))
        floats = ("rules.log_rates", "rules.odds")
        self.tensors = {
            name: _zeros(shape, np.float64 if name in floats else np.int64)
            for name, shape in shapes.items()
        }
        self.rules = Rules(*(self._view(f"rules.{name}") for name in Rules._fields))
        self.memory = Memory(*(self._view(f"memory.{name}") for name in Memory._fields))
        self._indexed = self._stepped = False

    def configure(self, settings: Settings) -> None:
        """Take on `settings`, from the next step."""
        for name in STRUCTURAL:
            if getattr(settings, name) != getattr(self.settings, name):
                raise ValueError(f"{name} can't change once learning has begun: call fit instead")
        if settings != self.settings:
            self.settings, self._indexed = settings, False
            self._set_constants()

    def _set_constants(self) -> None:
        settings = self.settings
        action_bits, growing = (self.n_actions - 1).bit_length(), settings.n_rules == "auto"
        values: dict[str, Any] = vars(settings) | {
            "n_bits": self.n_bits,
            "n_actions": self.n_actions,
            "action_bits": action_bits,
            "growing": growing,
            "max_rules": MAX_AUTO_RULES if growing else settings.n_rules,
            "niche_ga": settings.ga == "niche",
            "mutation": layout.MUTATIONS.index(settings.mutation),
            "reproduction_cost": layout.COSTS.index(settings.reproduction_cost),
            "anticipation_cover": layout.ANTICIPATION_COVERS.index(settings.anticipation_cover),
        }
        if settings.mutation_rate == "auto":
            n_genes = (2 - settings.of_rewards) * self.n_bits + action_bits
            values["mutation_rate"] = min(_REDRAWS_PER_CHILD / n_genes, 1.0)
        unit = 2.0**62 / values["max_rules"]  # over the greatest weight, no wheel can overflow
        greatest_niche = max(values["max_rules"], layout.FIRST_ESTIMATE)
        values["selection_scale"] = unit / (1 if settings.accuracy_based else layout.PAYOFF)
        values["deletion_scale"] = unit / (greatest_niche if settings.accuracy_based else 1)
        for name in layout.CONSTANTS.names or ():
            self.run[name] = values[name]

    def populate(self) -> None:
        """Fill a rulebase of fixed size with random rules, as the paper does."""
        n_rules, wild = int(self.run["max_rules"]), self.settings.wildcard_rate
        for rows in np.array_split(np.arange(n_rules), 1 + n_rules * self.n_bits // 2**20):
            draws = self.rng.random((len(rows), 2, 1, self.n_bits))
            self.rules.genes[rows] = pack(draws >= np.array([[wild], [(1 + wild) / 2]]))
        traits = self.rules.traits[:n_rules]
        traits["action"] = self.rng.random(n_rules) * self.n_actions
        traits["numerosity"] = 1
        traits["uncovered"] = self.settings.anticipation_cover is not None
        traits["fitness"] = traits["error"] = traits["niche_size"] = layout.FIRST_ESTIMATE
        log_rates = self.rules.log_rates[:n_rules]
        log_rates[:] = -self.rng.standard_exponential(log_rates.shape)  # of uniform rates
        self.run["size"] = self.run["copies"] = n_rules
        self._indexed = False

    @property
    def steps(self) -> int:
        return int(self.run["steps"])

    @property
    def n_niches(self) -> int:
        return int(min(self.run["niches_seen"], self.run["memory_size"]))

    def rulebase(self) -> Rulebase:
        """The rules in use. The tensors are views, which later steps write to."""
        size = int(self.run["size"])
        traits = _columns(self.rules.traits[:size], self.tensors["rules.traits"][:size])
        del traits["last_ga"], traits["uncovered"]
        genes, rates = self.tensors["rules.genes"][:size], self.tensors["rules.log_rates"][:size]
        return Rulebase(self.n_bits, self.n_actions, genes, log_rates=rates, **traits)

    def learn(self, observations: Words, actions: Words, outcomes: Words) -> None:
        """One step for each row of packed transitions: (n, W), (n,) and (n, W)."""
        places = np.arange(len(actions))
        percepts, successors = np.concatenate([observations, outcomes]), places + len(places)
        self._step(percepts, successors[:, None], places, actions)

    def learn_placed(self, percepts: Words, successors: Words, places: Words) -> None:
        """One of the paper's trials from each place, in a world of (P, W) and (P, A) tables."""
        self._step(percepts, successors, places, _NO_ACTIONS)

    def propose(self, observation: Words, draw: float) -> int:
        """One of the actions in [M], picked by a uniform `draw`."""
        return int(self._kernels().propose(self.rules, self.run, observation, draw))

    def indexed(self) -> tuple[Rules, Record]:
        """The rules, ready for a kernel to match, and the learner's constants and counters."""
        self._kernels()
        return self.rules, self.run

    def remembered(self) -> tuple[Words, Words, Words]:
        """Each remembered observation (m, W), its action (m,) and its likeliest outcome (m, W)."""
        memory, used = self.memory, slice(self.n_niches)
        return memory.observations[used], memory.niches["action"][used], memory.outcomes[used, 0]

    def dead_ends(self) -> set[bytes]:
        """The packed observations that have been reached, but never acted from."""
        observations, _, outcomes = self.remembered()
        return set(map(np.ndarray.tobytes, outcomes)) - set(map(np.ndarray.tobytes, observations))

    def clear_tallies(self) -> None:
        for name in ("tallied", "right_share", "fittest_right", "actions_matched"):
            self.run[name] = 0

    def replace_rules(self, genes: Words, rows: Words) -> None:
        """Keep one copy each of `rows` (k,), with new `genes` (k, 2, 2, W), and no other rule."""
        rules, size = self.rules, len(rows)
        rules.genes[:size], rules.traits[:size] = genes, rules.traits[rows]
        rules.log_rates[:size] = rules.log_rates[rows]
        rules.traits["numerosity"][:size], rules.traits["uncovered"][:size] = 1, 0
        self.run["size"] = self.run["copies"] = size
        self._indexed = False
        if self.settings.verify:
            self._kernels().recount(rules, self.memory, self.run)

    def with_actions(self, n_actions: int) -> Self:
        """This learner if it has that many actions, and otherwise a copy that does."""
        if n_actions <= self.n_actions:
            return self
        state, tensors = self.export()
        if self.settings.mutation == "genes":  # each new action bit takes the next gene's rate
            rates, had = tensors["rules.log_rates"], int(self.run["action_bits"])
            repeats = torch.ones(rates.shape[1], dtype=torch.int64)
            repeats[self.n_bits + had] += (n_actions - 1).bit_length() - had
            tensors["rules.log_rates"] = rates.repeat_interleave(repeats, dim=1)
        return self.restore(state | {"n_actions": n_actions}, tensors)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Everything that can't be derived, as JSON values and named tensors."""
        state = {
            "settings": {
                saved: getattr(self.settings, field)
                for saved, field in saved_names.SETTINGS.items()
            },
            "n_bits": self.n_bits,
            "n_actions": self.n_actions,
            "generator": self.rng.bit_generator.state["state"]["state"].tolist(),
            "counters": {
                saved: self.run[field].item() for saved, field in saved_names.COUNTERS.items()
            },
        }
        return state, self._saved_tensors()

    @classmethod
    def restore(cls, state: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        settings = {
            field: state["settings"][saved] for saved, field in saved_names.SETTINGS.items()
        }
        learner = cls(Settings(**settings), state["n_bits"], state["n_actions"], 0)
        words = {"state": np.array(state["generator"], np.uint64)}
        learner.rng.bit_generator.state = {**learner.rng.bit_generator.state, "state": words}
        for saved, field in saved_names.COUNTERS.items():
            learner.run[field] = state["counters"][saved]
        for name, view in learner._saved_tensors().items():
            if view.shape != tensors[name].shape:
                raise TypeError(f"{name} has shape {tuple(tensors[name].shape)}")
            view.copy_(tensors[name])
            if name.endswith(".action") and ((view < 0) | (view >= learner.n_actions)).any():
                raise TypeError(f"{name} is out of range")  # the kernels check no bounds
        learner._indexed = False
        return learner

    def __reduce__(self) -> tuple[Any, ...]:
        state, tensors = self.export()
        return self.restore, (state, {name: view.clone() for name, view in tensors.items()})

    def _saved_tensors(self) -> dict[str, Tensor]:
        size, n_niches, held = int(self.run["size"]), self.n_niches, self.tensors
        traits = _columns(self.rules.traits, held["rules.traits"][:size])
        traits |= {name: held[f"rules.{name}"][:size] for name in ("genes", "log_rates")}
        niches = _columns(self.memory.niches, held["memory.niches"][:n_niches])
        niches |= {
            n: held[f"memory.{n}"][:n_niches] for n in ("observations", "outcomes", "counts")
        }
        return {
            **{saved: traits[field] for saved, field in saved_names.RULE_TENSORS.items()},
            **{saved: niches[field] for saved, field in saved_names.MEMORY_TENSORS.items()},
        }

    def _view(self, name: str) -> Any:
        array = self.tensors[name].numpy()
        record = {"rules.traits": RULE, "memory.niches": NICHE}.get(name)
        return array if record is None else array.view(record)[:, 0]

    def _step(self, *world: Words) -> None:
        tables = (np.array(table, np.int64, order="C") for table in world)  # as compiled for
        self._kernels().learn(self.rules, self.memory, self.run, *tables, self.rng)

    def _kernels(self) -> Any:
        from neurolcs.ternary.kernels import steps

        if not self._indexed:
            if self._stepped:
                self.rules.match_index[:], self.rules.wheels[:], self.rules.block_sums[:] = 0, 0, 0
            steps.build_indexes(self.rules, self.memory, self.run)
            self._indexed = self._stepped = True
        return steps


def _columns(records: NDArray[np.void], table: Tensor) -> dict[str, Tensor]:
    """The columns of `table`, as views with the names and types of the records' fields."""
    return {
        name: table.view(getattr(torch, kind.name))[:, offset // kind.itemsize]
        for name, (kind, offset, *_) in (records.dtype.fields or {}).items()
    }


def _zeros(shape: tuple[int, ...], dtype: type) -> Tensor:
    """Zeros that start on a cache line. Unlike those of `torch.zeros`, they aren't written yet."""
    flat: NDArray[Any] = np.zeros(math.prod(shape) + 8, dtype)
    start = -flat.ctypes.data % 64 // 8
    return torch.from_numpy(flat[start : start + math.prod(shape)]).view(shape)
