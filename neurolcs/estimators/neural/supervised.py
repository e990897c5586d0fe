"""What LCSClassifier and LCSRegressor share: the course of a fit or a stream, and saving."""

import copy
import time
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.data.frames import Kinds
from neurolcs.estimators.base import Callback, LogDir, Progress, RandomState
from neurolcs.estimators.neural.early import EarlyRows
from neurolcs.estimators.neural.header import Header
from neurolcs.estimators.neural.labels import row_weights
from neurolcs.estimators.neural.parameters import COMMITTEE, check_ranges, committee_settings
from neurolcs.estimators.neural.rule_tables import RuleTables
from neurolcs.estimators.neural.table_model import TableModel
from neurolcs.neural.devices import sizing
from neurolcs.neural.devices.placing import placed
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.matrix import Floats, Matrix, gather
from neurolcs.neural.layer import Layer
from neurolcs.neural.supervised.committee import Committee, Training
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.front_end import FrontEndPlan
from neurolcs.neural.supervised.losses import Loss
from neurolcs.neural.supervised.stream import Stream
from neurolcs.neural.supervised.targets import Target
from neurolcs.resources import training_device


class SupervisedModel(TableModel):
    """Rules that predict a target. They are of three kinds, and held-out rows settle their mix.

    Most are tests on a few columns, evolved by a niche GA. One may be linear in all the columns,
    and some may be regions with a small network each.

    Parameters
    ----------
    n_rules : int or "auto"
        The most rules of all kinds together. Lower it for a model that is quicker to read.
    n_nodes : int or "auto"
        The hidden nodes of a region rule. "auto" is 96.
    evolve : bool
        False breeds random conditions in place of the GA's.
    batch_size : int or "auto"
        The rows that a generation's offspring are chosen on.
    max_steps : int, optional
        The most such rows in all. By default the GA stops by itself.
    validation_fraction : float
        The rules are learnt once for each fold of this share of the rows, with that fold held
        out. There are at most ten folds.
    tolerance, patience : float, int
        The GA stops when `patience` rounds have not lowered the held-out loss by the share
        `tolerance`.
    ga_threshold : float
        θ_GA, the rows between runs of the GA. Until it is due, offspring are random. Rows are
        counted by batches, so a value below a batch's rows changes nothing.
    mutation_rate, mutation_size : float
        The first value of each rule's own rate of dropping and moving tests, and the share of a
        column's values that a threshold may move across.
    fitness_exponent : float
        ν. Higher favours the fittest rules more, as parents and in the regions' vote.
    scale, column_kinds, device, random_state, log_dir
        As for `YCSAE`. Tests need no scale.
    """

    _stream: Stream
    _seed: int
    _steps: int = 0

    def __init__(
        self,
        *,
        n_rules: int | str = "auto",
        n_nodes: int | str = "auto",
        scale: str = "auto",
        column_kinds: Kinds = None,
        evolve: bool = True,
        batch_size: int | str = "auto",
        max_steps: int | None = None,
        validation_fraction: float = COMMITTEE.validation_fraction,
        tolerance: float = COMMITTEE.tolerance,
        patience: int = COMMITTEE.patience,
        ga_threshold: float = COMMITTEE.ga_threshold,
        mutation_rate: float = COMMITTEE.mutation_rate,
        mutation_size: float = COMMITTEE.mutation_size,
        fitness_exponent: float = COMMITTEE.fitness_exponent,
        device: str | torch.device = "auto",
        random_state: RandomState = None,
        log_dir: LogDir = None,
    ) -> None:
        self.n_rules = n_rules
        self.n_nodes = n_nodes
        self.scale = scale
        self.column_kinds = column_kinds
        self.evolve = evolve
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.tolerance = tolerance
        self.patience = patience
        self.ga_threshold = ga_threshold
        self.mutation_rate = mutation_rate
        self.mutation_size = mutation_size
        self.fitness_exponent = fitness_exponent
        self.device = device
        self.random_state = random_state
        self.log_dir = log_dir

    def check_parameters(self, n_features: int) -> Settings:
        training_device(self.device, is_large=False)
        check_ranges(parameters := self.settings())
        return committee_settings(parameters)

    def _keeps_zeros(self) -> bool:
        return self.scale != "range"

    def _fix_target(self, y: Any) -> None:
        """Fix whatever depends on the first `y`."""
        raise NotImplementedError

    def _target(self) -> Target:
        raise NotImplementedError

    def _values(self, y: Any) -> Floats:
        """(n, T): `y`, checked, as the places of its classes or as measurements."""
        raise NotImplementedError

    def _weigh(self, rows: Labelled) -> Labelled:
        """`rows` with any weights that depend on them all."""
        return rows

    def _tables(self) -> RuleTables:
        raise NotImplementedError

    @property
    def n_rules_(self) -> int:
        return sum(len(m) for committee, _ in self._stream.committees for m in committee.members)

    @property
    def n_steps_(self) -> int:
        return self._steps

    @property
    def rules_(self) -> dict[str, Tensor]:
        """A copy of the rules' tensors, under their names in the model file."""
        return {name: tensor.clone() for name, tensor in self._main().rule_tensors().items()}

    @property
    def validation_error_(self) -> float:
        return float(self._main().error)

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, its share of what the rules have learnt."""
        return self._tables().importances(self._header.titles)

    @plain_torch()
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, callback: Callback | None = None
    ) -> Self:
        """Learn `y` from `X`, (n, I): a DataFrame, array, memory map, tensor, sparse matrix,
        DataLoader or iterator of batches. NaN is a missing value.

        `callback(progress)` is called after each round, when the model can be used and saved.
        """
        X, y = self._unstream(X, y, afresh=True)
        with self._unchanged_on_error():
            self._fix_target(y)
            rows, self._seed = self._labelled(self._judge(X), y, sample_weight), self._draw_seed()
            training, self._early = self._start(rows, self._target().loss), None
            self._start_log()
            if callback is None:  # nothing sees the model until it is whole
                return self._train(training, rows, None, after=0)
        return self._train(training, rows, callback, after=0)

    @plain_torch()
    def resume(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, callback: Callback | None = None
    ) -> Self:
        """Finish a fit that was saved by its callback, given the same data. It is run again."""
        X, y = self._unstream(X, y)
        rows = self._labelled(self._read(X), y, sample_weight)
        if self._checksum is None:
            raise ValueError("this model's fit has finished; use partial_fit to train it further")
        self._require_same_data(rows.checksum())
        self._start_log(resume_at=self._steps)
        return self._train(self._start(rows, self._target().loss), rows, callback, self._steps)

    def match(self, X: Any) -> NDArray[np.bool_]:
        """(n, N): whether each rule matches each row."""
        return self._tables().match(self._read(X))

    def describe_rules(self) -> pd.DataFrame:
        """One row for each rule, indexed by its number. docs/prediction.md lists the columns."""
        check_is_fitted(self)
        return self._tables().describe()

    def explain(self, X: Any) -> pd.DataFrame:
        """The rules that did most to decide each row, with their conditions and their effects."""
        matrix = self._read(X)
        return self._tables().explain(matrix)

    @plain_torch()
    def to_module(self) -> Layer:
        """A `torch.nn.Module` that gives (B, classes) probabilities, or (B, targets) measurements.

        docs/pytorch.md has its inputs.
        """
        check_is_fitted(self)
        stream, n_features = self._stream.without_rows(), len(self._header.features)
        return Layer(stream, "predictions", self._main().device, n_features, self._row_shape())

    def validation_rows(self, n_rows: int) -> NDArray[np.int64]:
        """The rows behind `validation_error_`: each was held out once."""
        check_is_fitted(self)
        return np.arange(n_rows)

    @plain_torch()
    def _learn(self, X: Any, y: Any, sample_weight: Any) -> None:
        """One call of `partial_fit`. Until enough rows have come, it restarts on them all."""
        is_first, before = not self.__sklearn_is_fitted__(), []
        if not is_first and self._early is None:
            before, may_add = [c.name for c in self._header.features], self._stream.fitted is None
            self._header = self._header.widened(self, X, self.column_kinds, may_add=may_add)
        matrix = self._judge(X) if is_first else self._read(X)
        rows = self._labelled(matrix, y, sample_weight, may_be_idle=not is_first)
        self.check_parameters(rows.matrix.n_columns)
        targets, steps = np.c_[rows.y, rows.weight], self._steps + len(rows)
        if is_first:
            self._seed, self._early = self._draw_seed(), self._early_rows(X, rows.matrix, targets)
            stream = Stream(self._target())
        elif (early := self._restart_with(X, rows.matrix, targets)) and early.targets is not None:
            rows = Labelled(self._judge(early.rows), early.targets[:, :-1], early.targets[:, -1])
            self._early, stream = early.restarted(self._steady_rows()), Stream(self._target())
        else:
            stream = copy.copy(self._stream)
            if before and len(before) < matrix.n_columns:
                stream.add_columns([c.name not in before for c in self._header.features], matrix)
        self._continue_log()
        is_due = stream.add(rows)
        if is_due:
            stream.renew(stream.sample(self._seed), self._start)
        self._adopt(stream, steps)
        if is_due:
            self._log_result()

    @plain_torch()
    def _predictions(self, X: Any) -> NDArray[Any]:
        """(n, outputs)."""
        matrix, stream, device = self._read(X), self._stream.without_rows(), self._main().device
        stream = placed(stream, matrix.scaled_on(device))
        blocks = (stream.predictions(block, matrix.dtype) for block in matrix.tensors_on(device))
        return gather((block.cpu().numpy() for block in blocks), matrix.n_rows)

    def _labelled(
        self, matrix: Matrix, y: Any, sample_weight: Any, may_be_idle: bool = False
    ) -> Labelled:
        if len(values := self._values(y)) != matrix.n_rows:
            raise ValueError(f"y has {len(values):,} labels, but X has {matrix.n_rows:,} rows")
        matrix.check()  # before rows are shuffled, so that a bad cell is named by its own row
        weights = row_weights(sample_weight, matrix.n_rows)
        if not (may_be_idle or weights.any()):
            raise ValueError("every sample_weight is zero: at least one must be above it")
        return Labelled(matrix, values, weights)

    def _start(self, rows: Labelled, loss: Loss) -> Training:
        settings = self.check_parameters(rows.matrix.n_columns)
        is_large = len(rows) * rows.matrix.row_size >= sizing.GPU_CELLS_FOR_TESTS
        draws = Draws(self._seed, training_device(self.device, is_large=is_large))
        return Training(self._weigh(rows), loss, FrontEndPlan(self.scale), settings, draws)

    def _train(
        self, training: Training, rows: Labelled, callback: Callback | None, after: int
    ) -> Self:
        """Rounds that end by the step `after` have been reported already."""
        evolution, checksum = training.evolution, callback and rows.checksum()
        since, steps = time.perf_counter(), 0
        for _ in evolution.rounds():
            if self._tracker is None and callback is None:
                continue
            figures, now = evolution.measure(), time.perf_counter()
            figures["speed/rows_per_second"] = (evolution.steps - steps) / (now - since)
            since, steps = now, evolution.steps
            if steps > after and self._tracker is not None:
                self._tracker.scalars(steps, figures)
            if steps > after and callback is not None:
                self._adopt(Stream(self._target(), training.so_far()), steps, checksum)
                callback(
                    Progress(steps, evolution.fraction(), {"error": figures["error/held_out"]})
                )
        committee = training.finish()[0]
        self._adopt(Stream(self._target(), committee), evolution.steps + len(training.examples))
        self._log_result()
        return self

    def _adopt(self, stream: Stream, steps: int, checksum: int | None = None) -> None:
        self._stream, self._steps, self._checksum = stream, steps, checksum
        self._scaling = self._main().scaling

    def _main(self) -> Committee:
        return max(self._stream.committees, key=lambda each: each[1])[0]

    def _log_result(self) -> None:
        if self._tracker is not None:
            committee = self._stream.committees[-1][0]
            figures = {
                "error/held_out": float(committee.held_out_loss),
                "rules/count": self.n_rules_,
            }
            shares = (committee.shares / committee.unit).mean(1).tolist()
            figures |= {f"mix/{m.kind}": s for m, s in zip(committee.members, shares, strict=True)}
            columns = committee.members[0].describe()
            figures |= {f"rules/{name}": float(c.float().nanmean()) for name, c in columns.items()}
            self._tracker.scalars(self._steps, figures)
            self._tracker.histograms(
                self._steps, {f"population/{n}": c for n, c in columns.items()}
            )
            self._tracker.flush()

    @plain_torch()
    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        stream, tensors = self._stream.export()
        state = {"stream": stream, "seed": self._seed, "steps": self._steps}
        state |= {"checksum": self._checksum, "header": self._header.saved()}
        return state, tensors | (self._early.saved() if self._early else {})

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._header, self._seed = Header.from_saved(state["header"]), state["seed"]
        is_large = sum(map(torch.numel, tensors.values())) >= sizing.GPU_WEIGHTS
        device = training_device(self.device, is_large=is_large)
        stream = Stream.restore(state["stream"], tensors, device)
        self._adopt(stream, state["steps"], state["checksum"])
        self._early = EarlyRows.from_saved(tensors, self._header)
