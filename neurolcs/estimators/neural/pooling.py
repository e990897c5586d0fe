"""Turning the rows that each rank was given into one table, or one sample, that they all hold."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from neurolcs.data import frames, names, spool
from neurolcs.data.columns import Column
from neurolcs.data.merging import joined_tables, merged_column
from neurolcs.data.table import Table
from neurolcs.estimators.neural.header import Header
from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.devices.distributed import Team
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.inputs.shard import Shard, own_places

# A sample has what a layout is made from, and rows to hold out. More cost every rank memory.
_SAMPLE_ROWS, _SAMPLE_CELLS, _SPARE_ROWS = 2**14, 2**26, 2**12
_LABELLED_ROWS = 2**17  # that label rules learn from: more are more accurate, and no rank helps
_GLANCE = 256  # rows whose checksum tells most shards apart, so that the rest needn't be read
_OWN_PARAMETERS = ("device", "random_state")  # that may differ from rank to rank


@dataclass(frozen=True)
class Sampled:
    """Stands for `X` when the ranks share only a sample of it."""

    sample: Any
    own: Any  #: this rank's rows
    team: Team
    counts: list[int]
    origins: NDArray[np.intp]

    def header(self, kinds: frames.Kinds) -> Header:
        """Each rank judges its whole shard, since a sample hides rare levels and row counters."""
        headers = self.team.each(lambda: Header.judge(self.own, kinds)[0])
        if isinstance(self.own, Table):  # whose features are known to agree
            return headers[0]
        by_column = enumerate(zip(*(header.columns for header in headers), strict=True))
        columns = [
            merged_column(each) or self._judge_whole(j, each, kinds) for j, each in by_column
        ]
        return replace(headers[0], columns=columns)

    def read(self, header: Header, model: Any) -> Matrix:
        """The sample's features, with this rank's shard behind them."""
        own = self.team.guarded(lambda: header.read(model, self.own))
        matrix = header.read(model, self.sample)
        matrix.shard = Shard(own, self.team, self.counts, self.origins)
        return matrix

    def _judge_whole(self, j: int, versions: Sequence[Column], kinds: frames.Kinds) -> Column:
        """Gather a column that the ranks took for different things, and judge all of it."""
        name, taken_for = versions[0].name, {version.kind for version in versions}
        if not isinstance(kinds, str):  # a kind that the user gave is one that all ranks have
            kinds = {name: taken_for.pop()} if len(taken_for) == 1 else None
        cells = pd.concat(self.team.each(lambda: _column(self.own, j)))
        return frames.judge_column(cells.rename(name), kinds)


def pool(X: Any, y: Any, team: Team, *, learns_labels: bool, whole: bool) -> tuple[Any, Any]:
    """All the ranks' rows and labels, if they are few, the same on every rank, or wanted `whole`.

    Otherwise a `Sampled` and its labels. The sample is the same for the same shards.
    """
    X, y = team.guarded(lambda: _indexable(X, y, learns_labels))
    forms, counts, cells, labelled = zip(
        *team.each(lambda: (_form(X), _count(X), _count_cells(X), y is not None)), strict=True
    )
    _require_alike(forms)
    y, total = y if all(labelled) else None, sum(counts)
    if len(set(counts)) == 1 and all(
        len(set(team.each(lambda n=n: _checksum(X, y, n)))) == 1  # type: ignore[misc]
        for n in (min(_GLANCE, counts[0]), counts[0])
    ):
        return X, y
    most = _LABELLED_ROWS if learns_labels else _SAMPLE_ROWS
    count = min(most, _SAMPLE_CELLS * total // max(sum(cells), 1)) + _SPARE_ROWS
    origins = np.arange(total) if whole or total <= count else _spread(total, count)
    sample, labels = gather_rows(X, y, origins, list(counts), team)
    is_whole = len(origins) == total
    return sample if is_whole else Sampled(sample, X, team, list(counts), origins), labels


def require_same_parameters(parameters: dict[str, Any], team: Team) -> None:
    everyone = team.each(lambda: parameters)
    for rank, own in enumerate(everyone):
        for name, first in everyone[0].items():
            if name not in _OWN_PARAMETERS and own[name] != first:
                raise ValueError(f"rank {rank} has {name}={own[name]!r}, but rank 0 has {first!r}")


def gather_rows(
    X: Any, y: Any, places: NDArray[np.intp], counts: list[int], team: Team
) -> tuple[Any, Any]:
    """The rows and labels at the rising `places` of the shards `X`, laid end to end."""
    own = own_places(places, counts, team.rank)
    rows, labels = zip(*team.each(lambda: (_take(X, own), _take(y, own))), strict=True)
    return _joined(rows), _joined(labels)


def _spread(total: int, count: int) -> NDArray[np.intp]:
    """One place at random in each of `count` equal stretches, so each shard has its share."""
    edges = np.arange(count + 1) * total // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _indexable(X: Any, y: Any, learns_labels: bool) -> tuple[Any, Any]:
    """A `y` that only scores the log is dropped if it has no label for each row."""
    X, y = _as_rows(X), None if y is None else _as_rows(y)
    if not isinstance(X, Table) and X.ndim < 2:
        raise ValueError(f"X must be a table of rows; got one of shape {X.shape}")
    n_labels = y.shape[0] if y is not None and y.ndim else 0
    if learns_labels and n_labels != _count(X):
        raise ValueError(f"y has {n_labels:,} labels, but X has {_count(X):,} rows")
    return X, y if n_labels == _count(X) else None


def _as_rows(X: Any) -> Any:
    if isinstance(X, Table | pd.Series):
        return X
    if frames.is_frame(X):
        return frames.as_pandas(X)
    if isinstance(X, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(X)
    if sparse.issparse(X := as_array(X)):
        return sparse.csr_array(X)
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float), np.nan)
    return np.asarray(X, None if hasattr(X, "dtype") else object)


def _values(X: Any) -> Any:
    return X.values if isinstance(X, Table) else X


def _count(X: Any) -> int:
    return int(_values(X).shape[0])


def _count_cells(X: Any) -> int:
    values = _values(X)
    return int(values.nnz if sparse.issparse(values) else values.size)


def _form(X: Any) -> tuple[str, list[Any]]:
    """What the ranks' tables must agree in: a few words, and the columns."""
    sides = " × ".join(f"{side:,}" for side in _values(X).shape[1:])
    if isinstance(X, Table):
        return f"a Table of {sides} features", X.features
    if isinstance(X, pd.DataFrame):
        return f"a frame of {sides} columns", list(map(str, X.columns))
    return f"{'a sparse' if sparse.issparse(X) else 'an'} array of {sides} columns", []


def _require_alike(forms: tuple[tuple[str, list[Any]], ...]) -> None:
    kind, columns = forms[0]
    for rank, (other, others) in enumerate(forms):
        if other != kind:
            raise ValueError(f"rank {rank} has {other}, but rank 0 has {kind}")
        for ours, theirs in zip(columns, others, strict=True):
            if ours != theirs and isinstance(ours, str):
                raise ValueError(f"rank {rank} has column {theirs!r} where rank 0 has {ours!r}")
            if ours != theirs:
                raise ValueError(
                    f"ranks 0 and {rank} read column {names.shown(ours.name)} differently: "
                    "read both tables with the same features="
                )


def _checksum(X: Any, y: Any, n_rows: int) -> int:
    """Of the first `n_rows`."""
    checksum = 0
    for table in (_values(X),) if y is None else (_values(X), y):
        for rows in spool.blocks(n_rows, _count_cells(table) // max(_count(table), 1)):
            for part in _as_numbers(_take(table, slice(rows.start, min(rows.stop, n_rows)))):
                checksum = zlib.crc32(np.ascontiguousarray(part).tobytes(), checksum)
    return checksum


def _as_numbers(block: Any) -> list[NDArray[Any]]:
    if sparse.issparse(block):
        return [block.indptr, block.indices, block.data]
    if isinstance(block, np.ndarray) and block.dtype != object:
        return [block]
    frame = pd.DataFrame(block.reshape(len(block), -1) if isinstance(block, np.ndarray) else block)
    plain = (cells.astype(str) if cells.dtype == object else cells for _, cells in frame.items())
    return [pd.util.hash_pandas_object(cells, index=False).to_numpy() for cells in plain]


def _take(X: Any, index: Any) -> Any:
    if isinstance(X, Table):
        return replace(X, aside=pd.DataFrame()).rows(index)
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[index]
    return None if X is None else X[index]


def _column(X: Any, j: int) -> pd.Series:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, j]
    cells = X[:, [j]].toarray() if sparse.issparse(X) else X.reshape(len(X), -1)[:, j]
    return pd.Series(cells.ravel()).infer_objects()


def _joined(parts: tuple[Any, ...]) -> Any:
    if (first := parts[0]) is None:
        return None
    if isinstance(first, Table):
        return joined_tables(parts, _joined(tuple(part.values for part in parts)))
    if isinstance(first, pd.Series) and isinstance(first.dtype, pd.CategoricalDtype):
        return pd.concat(parts).astype("category")  # which the shards' other levels would undo
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat(parts)
    if sparse.issparse(first):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)
