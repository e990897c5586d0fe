"""YCSAE, the autoencoding classifier system."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.data.frames import Kinds
from neurolcs.estimators.base import LogDir, RandomState
from neurolcs.estimators.checks import check_choice
from neurolcs.estimators.neural import codes
from neurolcs.estimators.neural.assessment import CodeScores
from neurolcs.estimators.neural.embedder import Parts
from neurolcs.estimators.neural.parameters import REDUCERS
from neurolcs.estimators.neural.reducer import ReducingModel
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.inputs.matrix import Matrix, gather
from neurolcs.neural.layer import Layer
from neurolcs.neural.paper.autoencoder import PUBLISHED
from neurolcs.neural.protocols import NicheModels

_REFILLS = 16  # of the gaps in projected rows: with half the cells missing, each halves the error


class YCSAE(TransformerMixin, ReducingModel):
    """A population of small I–H–(I+1) autoencoders, each gated by its extra output.

    Parameters
    ----------
    n_components : int
        H, the hidden nodes of a rule and the columns of `transform`.
    n_rules : int or "auto"
        N. With "auto", the GA grows the population while held-out rows gain from that.
    scale : {"auto", "columns", "shared", "range"}
        "columns" standardises each column; "shared" uses one unit for all, as suits pixels;
        "auto" picks between them, or weights a sparse table as suits words. "range" brings columns
        into [0, 1] unless all are there already, and is what "auto" means in the paper's mode.
    column_kinds : dict or "numbers", optional
        Overrides what columns are taken for, as in {"zip": "category", "notes": "unused"}. The
        other kinds are "number", "flag" and "date". "numbers" uses just the numeric columns.
    output : {"embedding", "niches"}
        What `transform` gives: H dense columns, or the niche code. That is sparse, or for
        images, dense.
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
        θ_GA, the mean wait in rows after which the GA runs in a niche. The default mode
        counts rows by batches, so a value below about a batch's rows changes nothing there.
    mutation_rate, mutation_size : float or "auto", float
        μ and m₀. In the default mode μ is only the first value of each rule's own rate.
    fitness_exponent : float or "auto"
        ν.
    learning_rate, initial_error, initial_niche_size : float, float or "auto", float or "auto"
        β, ε₀ and σ₀ of the paper's mode. The default mode derives its own from experience.
    image_shape : (height, width), (height, width, channels) or (channels, height, width), optional
        Rows are images, or with (1, T), signals. `transform` then comes from rules that learn their
        patches. An array with more than two axes implies it.
    device : str or torch.device
        "auto" picks CUDA when present, except for a small table and in the paper's mode.
    cuda_graph : bool
        Replay the training step as a CUDA graph.
    distributed : bool
        Learn together with the other ranks of torch.distributed. Each passes its own shard of the
        rows, or all pass the same rows, and all end with the same model. They share one sample of
        the rows, and then sums, gradients and offspring. `batch_size` and `max_steps` count the
        rows of all ranks.
    random_state : int, RandomState or Generator, optional
    log_dir : path, optional
        Where to write TensorBoard events and metrics.jsonl.

    Attributes
    ----------
    n_rules_, n_steps_ : int
    layout_ : {"neighbours", "tethered", "wide", "patches", "topics", "labels", "pca", "frame"}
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
    def code_scores_(self) -> CodeScores | None:
        check_is_fitted(self)
        return self._code_scores

    @property
    def n_targets_(self) -> int:
        """The columns of `y` that its embedding was built from."""
        check_is_fitted(self)
        return len(self._parts.supervision.names) if self._parts.supervision else 0

    @property
    def n_general_(self) -> int:
        """How many of the first rules match every row."""
        return self._system.n_general

    @property
    def niche_models_(self) -> NicheModels | None:
        """Each rule's own estimate of its rows, in scaled inputs. The paper's rules keep none."""
        return self._system.niche_models(self._scaling.lift)

    @property
    @plain_torch()
    def patches_(self) -> NDArray[np.float32] | None:
        """(rules, h, w, c) from 0 to 1: what the convolutional rules detect, the busiest first."""
        check_is_fitted(self)
        return self._parts.detectors.pictures().numpy() if self._parts.detectors else None

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> Any:
        X, y = self._unstream(X, y, afresh=True)  # an iterator can be read only once
        return self.fit(X, y, **options).transform(X)

    @plain_torch()
    def transform(self, X: Any) -> Any:
        """(n, H) coordinates that all rules share, or with output="niches", the niche code."""
        matrix = self._read(X)
        check_choice("output", self.output, ("embedding", "niches"))
        embedder = self._embedder
        return embedder.niches(matrix) if self.output == "niches" else embedder.embed(matrix)

    @plain_torch()
    def to_module(self, *, gaps: bool = True) -> Layer:
        """A `torch.nn.Module` that gives what `transform` does. docs/pytorch.md has its inputs.

        With `gaps` false it takes no NaN, which makes an exported one much faster.
        """
        check_is_fitted(self)
        check_choice("output", self.output, ("embedding", "niches"))
        transform = replace(self._embedder.transform(recalls=False), gaps=gaps)
        method = "dense_niches" if self.output == "niches" else "points"
        n_features = len(self._header.features)
        return Layer(transform, method, transform.device, n_features, self._row_shape())

    def inverse_transform(self, X: Any) -> Any:
        """(n, I) rows from what `transform` gave: a DataFrame if they have categories or dates."""
        check_is_fitted(self)
        invert, width = self._embedder.invert, self._system.settings.n_components
        if self.output == "niches":
            if self._parts.detectors is None:
                return self.decode(*codes.strongest_rule(self._system, X))
            invert, width = self._embedder.invert_matches, self._parts.detectors.n_columns
        return self._header.restore(self._unscale(invert, codes.check_codes("X", X, width)))

    def encode(self, X: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """(n,) the matching rule that reconstructs each row best, and (n, H) its hidden layer."""

        def rule_and_code(x: Tensor) -> Tensor:
            best = self._system.best(x)  # a rule's number is exact in float32
            unused = self._system.settings.n_components - best.code.shape[2]
            return pad(torch.cat([best.rule.to(x.dtype), best.code[:, 0]], 1), (0, unused))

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
        X, y = self._pooled(X, y)
        matrix = self._read(X)
        with self._unchanged_on_error():
            rows = self._rows(matrix, self._targets(y, matrix), widen=self._header.is_sparse)
            self._system = self._system.realigned(rows)
            self._early = self._code_scores = None
            self._parts = Parts(detectors=self._parts.detectors)
            self._conclude(rows, y, Observer(), stream=False, first=True)
            self._adopt_first()
        return self

    @plain_torch()
    def impute(self, X: Any) -> Any:
        """`X` with its gaps filled, within each column's range. Other cells stay as they were."""
        X = self._unstream(X)[0]
        matrix = self._read(X)

        def filled() -> Iterator[NDArray[Any]]:
            for block in self._dense_blocks(matrix):
                guess = self._guess(matrix, block).clamp(*self._scaling.span)
                yield torch.where(block.isnan(), guess, block).to(matrix.dtype).numpy()

        return self._header.fill(self, X, gather(filled(), matrix.n_rows))

    @plain_torch()
    def score_samples(self, X: Any) -> NDArray[Any]:
        """(n,): higher for more typical rows."""
        matrix = self._read(X)

        def scores() -> Iterator[NDArray[Any]]:
            for block in self._blocks(matrix):
                unseen = self._scaling.unseen(block)
                anomaly_distance = self._system.anomaly_distance(self._inputs(matrix, block)).cpu()
                yield -(anomaly_distance + unseen.to(anomaly_distance.dtype)).log().numpy()

        return gather(scores(), matrix.n_rows)

    @plain_torch()
    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared error of `decode(*encode(X))` on observed cells, in X's units.

        A wrong category counts as an error of 1, and a date's error is in days.
        """
        matrix = self._read(X)
        is_category, total, count = torch.from_numpy(matrix.n_levels > 0), 0.0, 0
        for block in self._dense_blocks(matrix):
            error = (self._reconstruct(matrix, block) - block).square()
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
        if self._parts.supervision is None:
            raise ValueError("this model has no rules for labels: fit it with supervised=True")
        return self._parts.supervision.tables(target, self._header.features).describe()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """ycsae0, ycsae1, ...; or for the niche code, rule0_node0, ..., rule0, rule1_node0, ..."""
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them
        nodes = range(self._system.settings.n_components)
        if self.output == "niches" and self._parts.detectors:
            names = self._parts.detectors.column_names()
        elif self.output == "niches":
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

    def _reconstruct(self, matrix: Matrix, block: Tensor) -> Tensor:
        best = self._system.best(self._inputs(matrix, block))
        return self._scaling.undo(self._system.decode(best.rule[:, 0], best.code[:, 0]).cpu())

    def _guess(self, matrix: Matrix, block: Tensor) -> Tensor:
        """Values for the gaps of `block`. Rules that see only a projection can't tell where gaps
        are, so they reconstruct the rows again and again."""
        if not self._scaling.is_projected:
            x = self._inputs(matrix, block, gaps_are_levels=False)
            return self._scaling.undo(self._system.complete(x).cpu())
        guess, gaps = block, block.isnan()
        for _ in range(_REFILLS if gaps.any() else 0):
            guess = self._reconstruct(matrix, guess.where(gaps, block))
        return guess

    def _dense_blocks(self, matrix: Matrix) -> Iterator[Tensor]:
        return map(torch.from_numpy, matrix.blocks(allow_missing=self._system.takes_gaps))

    @plain_torch()
    def _unscale(
        self, function: Callable[..., Tensor], *arrays: NDArray[Any], scaled: bool = False
    ) -> NDArray[Any]:
        size = max(1, 2**20 // max(len(self._scaling.unit), self._scaling.n_inputs, self.n_rules_))
        dtype = np.float64 if self._header.is_typed else arrays[-1].dtype

        def blocks() -> Iterator[NDArray[Any]]:
            for start in range(0, len(arrays[0]), size):
                parts = [torch.tensor(array[start : start + size]) for array in arrays]
                rows = function(*(part.to(self._system.draws.device) for part in parts)).cpu()
                yield (
                    (rows if scaled else self._scaling.undo(rows)).numpy().astype(dtype, copy=False)
                )

        return gather(blocks(), len(arrays[0]))
