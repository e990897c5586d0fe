"""YCSAE, the autoencoding classifier system."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.data.frames import Kinds
from neurolcs.data.names import counted
from neurolcs.estimators.base import LogDir, RandomState
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.estimators.neural import codes, exhibits
from neurolcs.estimators.neural.assessment import CodeScores, assess
from neurolcs.estimators.neural.base import NeuralModel
from neurolcs.estimators.neural.guidance import Guidance, means_for
from neurolcs.estimators.neural.labels import label_keys
from neurolcs.estimators.neural.parameters import REDUCERS
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.embedding.layout import LayoutName
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.matrix import Matrix, gather
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.paper.autoencoder import PUBLISHED
from neurolcs.neural.protocols import NicheModels, Reducer
from neurolcs.neural.supervised.label_layout import Maps
from neurolcs.storage import under, with_prefix


class YCSAE(TransformerMixin, NeuralModel[Reducer]):
    """A population of small I–H–(I+1) autoencoders, each gated by its extra output.

    Parameters
    ----------
    n_components : int
        H, the hidden nodes of a rule and the columns of `transform`.
    n_rules : int or "auto"
        N. With "auto", the GA grows the population while held-out rows gain from that.
    scale : {"auto", "columns", "shared", "range"}
        "columns" standardises each column; "shared" uses one unit for all, as suits pixels;
        "auto" picks between them. "range" brings columns into [0, 1] unless all are there
        already, and is what "auto" means in the paper's mode.
    column_kinds : dict or "numbers", optional
        Overrides what columns are taken for, as in {"zip": "category", "notes": "unused"}. The
        other kinds are "number", "flag" and "date". "numbers" uses just the numeric columns.
    output : {"embedding", "niches"}
        What `transform` gives: H dense columns, or the sparse niche code.
    supervised : bool
        Build the embedding from rules that predict `y`: classes, measurements, or a column for
        each of several targets. Otherwise `y` is only used to score and label the log.
    evolve : bool
        False switches the GA off. Covering then grows the population.
    target_error : float, optional
        A share of the data's variance. Rules then evolve the fewest hidden nodes, up to H,
        that reach it, and needless rules are shed.
    batch_size : int or "auto"
    max_steps : int, optional
        The most rows that `fit` learns from. By default it stops by itself, or in the paper's
        mode after 50 passes or 500,000 steps.
    validation_fraction, tolerance, patience : float, float, int
        `fit` holds out this share of the rows, and stops when their error has not fallen by
        the share `tolerance` in `patience` rounds. It then learns from them too.
    algorithm : {"default", "paper"}
        See `YCSAE.paper`. "auto" below stands for the chosen algorithm's own constant.
    ga_threshold : float
        θ_GA, the mean wait in rows after which the GA runs in a niche.
    mutation_rate, mutation_size : float or "auto", float
        μ and m₀. In the default mode μ is only the first value of each rule's own rate.
    fitness_exponent : float or "auto"
        ν.
    learning_rate, initial_error, initial_niche_size : float, float or "auto", float or "auto"
        β, ε₀ and σ₀ of the paper's mode. The default mode derives its own from experience.
    image_shape : (height, width) or (height, width, 1, 3 or 4 channels), optional
        Log reconstructions as pictures.
    device : str or torch.device
        "auto" picks CUDA when present.
    cuda_graph : bool
        Replay the training step as a CUDA graph.
    distributed : bool
        Share each batch among the ranks of torch.distributed, which all pass the same data.
    random_state : int, RandomState or Generator, optional
    log_dir : path, optional
        Where to write TensorBoard events and metrics.jsonl.

    Attributes
    ----------
    n_rules_, n_steps_ : int
    layout_ : {"neighbours", "tethered", "labels", "pca", "frame"}
        What `transform` gives. "pca" says that nothing better than PCA was found.
    code_scores_ : dict or None
        What `score_codes` gave at the end of a fit that had `y` and a `log_dir`.
    scale_mode_ : str
    offset_, unit_ : (I,) arrays
        Rules see a number as (x - offset_) / unit_, once any heavy tail is compressed.
    validation_error_ : float
        The mean squared error of the held-out rows in those units, before they were learnt.
    rules_ : dict of torch.Tensor
    """

    _code_scores: CodeScores | None = None
    _guidance: Guidance | None = None

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_rules: int | str = "auto",
        scale: str = "auto",
        column_kinds: Kinds = None,
        output: str = "embedding",
        supervised: bool = False,
        evolve: bool = True,
        target_error: float | None = None,
        batch_size: int | str = "auto",
        max_steps: int | None = None,
        validation_fraction: float = 0.1,
        tolerance: float = 0.005,
        patience: int = 2,
        algorithm: str = "default",
        ga_threshold: float = 25,
        mutation_rate: float | str = "auto",
        mutation_size: float = 0.1,
        fitness_exponent: float | str = "auto",
        learning_rate: float = 0.2,
        initial_error: float | str = "auto",
        initial_niche_size: float | str = "auto",
        image_shape: Sequence[int] | None = None,
        device: str | torch.device = "auto",
        cuda_graph: bool = False,
        distributed: bool = False,
        random_state: RandomState = None,
        log_dir: LogDir = None,
    ) -> None:
        self.n_components = n_components
        self.n_rules = n_rules
        self.scale = scale
        self.column_kinds = column_kinds
        self.output = output
        self.supervised = supervised
        self.evolve = evolve
        self.target_error = target_error
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.tolerance = tolerance
        self.patience = patience
        self.algorithm = algorithm
        self.ga_threshold = ga_threshold
        self.mutation_rate = mutation_rate
        self.mutation_size = mutation_size
        self.fitness_exponent = fitness_exponent
        self.learning_rate = learning_rate
        self.initial_error = initial_error
        self.initial_niche_size = initial_niche_size
        self.image_shape = image_shape
        self.device = device
        self.cuda_graph = cuda_graph
        self.distributed = distributed
        self.random_state = random_state
        self.log_dir = log_dir

    @classmethod
    def paper(cls, n_components: int = 5, **changes: Any) -> Self:
        """The published algorithm and constants, with any `changes`. It takes one step a row."""
        return cls(**{**PUBLISHED, "algorithm": "paper", "n_components": n_components, **changes})

    @property
    def layout_(self) -> LayoutName:
        return "labels" if self._label_maps else self._system.layout

    @property
    def code_scores_(self) -> CodeScores | None:
        check_is_fitted(self)
        return self._code_scores

    @property
    def n_targets_(self) -> int:
        """The columns of `y` that its embedding was built from."""
        check_is_fitted(self)
        return len(self._guidance.names) if self._guidance else 0

    @property
    def n_general_(self) -> int:
        """How many of the first rules match every row."""
        return self._system.n_general

    @property
    def niche_models_(self) -> NicheModels | None:
        """Each rule's own estimate of its rows, in scaled inputs. The paper's rules keep none."""
        return self._system.niche_models()

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> Any:
        X, y = self._unstream(X, y, afresh=True)  # an iterator can be read only once
        return self.fit(X, y, **options).transform(X)

    @plain_torch()
    def transform(self, X: Any) -> Any:
        """(n, H) coordinates that all rules share, or with output="niches", (n, N(H + 1))."""
        matrix = self._read(X)
        check_choice("output", self.output, ("embedding", "niches"))
        if self.output == "niches":
            return codes.niche_matrix(self._system, self._batches(matrix))
        return self._embed(matrix)

    def inverse_transform(self, X: Any) -> Any:
        """(n, I) rows from what `transform` gave: a DataFrame if they have categories or dates."""
        check_is_fitted(self)
        if self.output == "niches":
            return self.decode(*codes.strongest_rule(self._system, X))
        points = codes.check_codes("X", X, self._system.settings.n_components)
        invert = self._label_maps.invert if self._label_maps else self._system.invert
        return self._header.restore(self._unscale(invert, points))

    def encode(self, X: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """(n,) the matching rule that reconstructs each row best, and (n, H) its hidden layer."""

        def rule_and_code(x: Tensor) -> Tensor:
            best = self._system.best(x)  # a rule's number is exact in float32
            return torch.cat([best.rule.to(x.dtype), self._widen(best.code[:, 0])], 1)

        both = self._map(self._read(X), rule_and_code)
        return both[:, 0].astype(np.int64), both[:, 1:].copy()

    def decode(self, rule: Any, code: Any) -> Any:
        """(n, I) rows from what `encode` gave: a DataFrame if they have categories or dates."""
        values = self.decode_values(rule, code)
        return self._header.restore(values)

    def decode_values(self, rule: Any, code: Any, *, scaled: bool = False) -> NDArray[Any]:
        """As `decode`, in the features' numeric forms, or if `scaled`, as the rules give them."""
        check_is_fitted(self)
        code = codes.check_codes("code", code, self._system.settings.n_components)
        rule = codes.check_rules(rule, len(code), self.n_rules_)
        return self._unscale(self._system.decode, rule, code, scaled=scaled)

    @plain_torch()
    def realign(self, X: Any, y: Any = None) -> Self:
        """Lay the embedding out afresh on `X`, as after a long stream. The rules don't change."""
        X, y = self._unstream(X, y)
        matrix = self._read(X)
        with self._unchanged_on_error():
            rows = self._rows(matrix, self._targets(y, matrix))
            self._system = self._system.realigned(rows)
            self._early = self._code_scores = self._guidance = None
            self._conclude(rows, y, Observer(), stream=False)
        return self

    @plain_torch()
    def impute(self, X: Any) -> Any:
        """`X` with its gaps filled, within each column's range. Other cells stay as they were."""
        X = self._unstream(X)[0]
        matrix = self._read(X)

        def filled() -> Iterator[NDArray[Any]]:
            for block in self._blocks(matrix):
                x = self._inputs(matrix, block.clone(), gaps_are_levels=False)
                guess = self._scaling.undo(self._system.complete(x).cpu())
                yield (
                    torch.where(block.isnan(), guess.clamp(*self._scaling.span), block)
                    .to(x.dtype)
                    .numpy()
                )

        return self._header.fill(self, X, gather(filled(), matrix.n_rows))

    @plain_torch()
    def score_samples(self, X: Any) -> NDArray[Any]:
        """(n,): higher for more typical rows."""
        matrix = self._read(X)

        def scores() -> Iterator[NDArray[Any]]:
            for block in self._blocks(matrix):
                unseen = self._scaling.unseen(block)
                oddness = self._system.oddness(self._inputs(matrix, block)).cpu()
                yield -(oddness + unseen.to(oddness.dtype)).log().numpy()

        return gather(scores(), matrix.n_rows)

    @plain_torch()
    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared error of `decode(*encode(X))` on observed cells, in X's units.

        A wrong category counts as an error of 1, and a date's error is in days.
        """
        matrix = self._read(X)
        is_category, total, count = torch.from_numpy(matrix.n_levels > 0), 0.0, 0
        for block in self._blocks(matrix):
            best = self._system.best(self._inputs(matrix, block.clone()))
            outputs = self._system.decode(best.rule[:, 0], best.code[:, 0])
            error = (self._scaling.undo(outputs.cpu()) - block).square()
            total += float(torch.where(is_category, error.clamp_max(1), error).nansum())
            count += int((~block.isnan()).sum())
        return -total / max(count, 1)

    @plain_torch()
    def score_codes(self, X: Any, y: Any) -> CodeScores:
        """How well neighbours in the embedding predict held-out labels, beside PCA and a guess.

        Returns a dict of "metric", "codes", "pca", "guess" and "n_rows". The model doesn't change.
        """
        X, y = self._unstream(X, y)
        matrix = self._read(X)
        if y is None or not (scores := self._assess(self._rows(matrix, None), y)):
            raise ValueError("score_codes needs at least 20 different rows with a label in y")
        return scores

    def describe_label_rules(self, target: int = 0) -> pd.DataFrame:
        """The rules behind a supervised embedding, as `LCSClassifier.describe_rules` gives them.

        `target` is the place of a column of `y`.
        """
        check_is_fitted(self)
        if self._guidance is None:
            raise ValueError("this model has no rules for labels: fit it with supervised=True")
        return self._guidance.tables(target, self._header.features).describe()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """ycsae0, ycsae1, ...; or for the niche code, rule0_node0, ..., rule0, rule1_node0, ..."""
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them
        nodes = range(self._system.settings.n_components)
        if self.output == "niches":
            endings = [*(f"_node{node}" for node in nodes), ""]
            names = [f"rule{rule}{end}" for rule in range(self.n_rules_) for end in endings]
        else:
            names = [f"ycsae{node}" for node in nodes]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.algorithm not in REDUCERS or REDUCERS[self.algorithm].takes_gaps
        )
        tags.target_tags.required = self.supervised is True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def check_parameters(self, n_features: int) -> Settings:
        if (shape := self.image_shape) is not None:
            sides = list(shape) if isinstance(shape, tuple | list) else []
            for side in sides:
                check_number("each side of image_shape", side, 1, integer=True)
            channels = sides[2:] in ([], [1], [3], [4])
            if len(sides) < 2 or not channels or math.prod(sides) != n_features:
                raise ValueError(
                    "image_shape must be (height, width) or (height, width, channels), with "
                    f"{n_features:,} values in all; got {shape!r}"
                )
        return super().check_parameters(n_features)

    def _chosen_algorithm(self) -> str:
        return self.algorithm

    def _system_class(self, algorithm: str) -> type[Reducer]:
        return REDUCERS[algorithm]

    def _scale_mode(self) -> str:
        if self.scale != "auto":
            return self.scale
        return REDUCERS[self.algorithm].automatic.get(
            "scale", "shared" if self.image_shape else "auto"
        )

    def _targets(self, y: Any, matrix: Matrix) -> NDArray[Any] | None:
        return label_keys(y, matrix.n_rows) if self.supervised else None

    def _as_rows(self, matrix: Matrix, targets: Any, device: torch.device) -> Rows:
        rows = super()._as_rows(matrix, None, device)
        rows.labels = None if targets is None or np.isnan(targets).all() else targets
        return rows

    def _conclude(self, rows: Rows, y: Any, observer: Observer, *, stream: bool) -> None:
        if rows.labels is not None and self._system.layout != "labels":  # as an old file's may be
            means = means_for(self._system, self._scale_mode(), self._completed, observer)
            self._guidance = (self._guidance or Guidance()).after(rows, y, means, stream=stream)

    @property
    def _label_maps(self) -> Maps | None:
        return self._guidance.layout.maps if self._guidance and self._guidance.layout else None

    def _completed(self, values: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """(B, D) float64 on the CPU: the inputs for the numeric forms `values`, with no gaps."""
        x = self._scaling.apply(values.clone()).to(self._system.draws.device, dtype)
        return self._system.complete(x).cpu().double()

    def _embed(self, matrix: Matrix) -> NDArray[Any]:
        maps, layout = self._label_maps, self._guidance.layout if self._guidance else None
        if maps is None or layout is None:
            return self._map(matrix, lambda x: self._widen(self._system.embed(x)))

        def points(values: Tensor) -> NDArray[Any]:
            parts = layout.columns(values, matrix.dtype), self._completed(values, matrix.dtype)
            return self._widen(maps.embed(*parts)).to(matrix.dtype).numpy()

        return gather(map(points, matrix.tensors()), matrix.n_rows)

    def _assess(self, rows: Rows, y: Any) -> CodeScores | None:
        return assess(self._system, rows, y, None if self.layout_ == "pca" else self._embed)

    def _adapt_to(self, matrix: Matrix, targets: Any) -> None:
        names = self._guidance.names if self._guidance and self._early else []
        self._guidance = Guidance(None, names) if names and targets is not None else None
        self._code_scores, n_inputs = None, self._scaling.n_inputs
        if self.n_components > n_inputs and self._early is None:
            unit = "feature" if n_inputs == matrix.n_columns else "one-hot or numeric feature"
            warnings.warn(
                f"n_components={self.n_components} is more than the {counted(n_inputs, unit)} "
                f"of X, so the columns of transform after the first {n_inputs} are zero",
                stacklevel=2,
            )

    def _widen(self, code: Tensor) -> Tensor:
        """A table of I columns needs no more than I hidden nodes. The others are zero."""
        return torch.nn.functional.pad(
            code, (0, self._system.settings.n_components - code.shape[1])
        )

    @plain_torch()
    def _unscale(
        self, function: Callable[..., Tensor], *arrays: NDArray[Any], scaled: bool = False
    ) -> NDArray[Any]:
        size = max(1, 2**20 // max(self._scaling.n_inputs, self.n_rules_))
        dtype = np.float64 if self._header.is_typed else arrays[-1].dtype

        def blocks() -> Iterator[NDArray[Any]]:
            for start in range(0, len(arrays[0]), size):
                parts = [torch.tensor(array[start : start + size]) for array in arrays]
                rows = function(*(part.to(self._system.draws.device) for part in parts)).cpu()
                yield (
                    (rows if scaled else self._scaling.undo(rows)).numpy().astype(dtype, copy=False)
                )

        return gather(blocks(), len(arrays[0]))

    def _log_rows(self, rows: Rows, y: Any, final: bool) -> None:
        if self._tracker is not None and final:
            if exhibits.show_embedding(self._tracker, self._system, rows, y, self._embed):
                with suppress(ValueError):  # a `y` that is no label is no reason to lose the fit
                    self._code_scores = self._assess(rows, y)
            exhibits.show_scores(self._tracker, self._system, self._code_scores)
        if self._tracker is not None and self.image_shape:
            exhibits.show_pictures(self._tracker, self._system, rows, self.image_shape)

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        guidance, own = self._guidance.export() if self._guidance else (None, {})
        state |= {"code_scores": self._code_scores, "labels": guidance}
        return state, tensors | with_prefix("labels", own)

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self._code_scores, own = state["code_scores"], under("labels", tensors)
        device = self._system.draws.device
        self._guidance = state["labels"] and Guidance.restore(state["labels"], own, device)
