"""Codes as users hold them: checking them, and the niche code as a sparse matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from torch import Tensor

from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.protocols import Reducer


def check_codes(name: str, codes: Any, width: int, *, accept_sparse: Any = False) -> Any:
    array = check_array(
        as_array(codes),
        accept_sparse=accept_sparse,
        dtype=[np.float64, np.float32],
        order="C",
        input_name=name,
    )
    if array.shape[1] != width:
        raise ValueError(f"{name} must have {width:,} columns; got {array.shape[1]:,}")
    return array


def check_rules(rule: Any, n_rows: int, n_rules: int) -> NDArray[np.int64]:
    array = np.asarray(as_array(rule))
    if array.shape != (n_rows,):
        raise ValueError(f"rule must have shape ({n_rows},), as code has; got {array.shape}")
    if array.dtype.kind not in "iuf" or not np.isin(array, np.arange(n_rules)).all():
        raise ValueError(f"rule must hold whole numbers from 0 to {n_rules - 1}")
    return array.astype(np.int64)


def niche_matrix(found: Iterable[tuple[Tensor, Tensor]], width: int) -> sparse.csr_matrix:
    """(n, `width`), from blocks of the columns that each row fills, and of their values."""
    blocks = []
    for pair in found:
        columns, values = (each.cpu().numpy() for each in pair)
        starts, shape = np.arange(len(values) + 1) * values.shape[1], (len(values), width)
        blocks.append(sparse.csr_matrix((values.ravel(), columns.ravel(), starts), shape))
    matrix = sparse.vstack(blocks, format="csr")
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def strongest_rule(system: Reducer, matrix: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The rule with the largest share in each row of a niche matrix, and its code."""
    width, units = system.settings.n_components + 1, system.encoder.code_units().cpu().numpy()
    matrix = sparse.csr_array(check_codes("X", matrix, len(units) * width, accept_sparse="csr"))
    preference = np.ones(len(units))
    preference[: system.n_general] = 1e-4  # a general rule has a whole share of every row
    rule = (matrix[:, width - 1 :: width] * preference).tocsr().argmax(axis=1)
    columns = rule[:, None] * width + np.arange(width)
    block = matrix[np.arange(len(rule)).repeat(width), columns.ravel()].reshape(-1, width)
    code = block[:, :-1] / np.maximum(block[:, -1:], 1e-30)
    code[:, : None if units.shape[1] == 1 else units.shape[1]] *= units[rule]
    return rule, code
