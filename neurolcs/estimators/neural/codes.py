"""Codes as users hold them: checking them, and the niche code as a sparse matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.protocols import Reducer

_GAIN = 4.0  # suits the default regularisation of scikit-learn's linear models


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


def niche_matrix(
    system: Reducer, batches: Iterable[Tensor], *, is_clear: bool
) -> sparse.csr_matrix:
    """(n, N(H + 1)): for each rule that shares a row, (code, 1) times the root of its share."""
    n_hidden, units = system.settings.n_components, system.code_units()
    blocks = []
    for x in batches:
        found = system.niche_code(x, is_clear=is_clear)
        code = found.code / units[found.rule]
        wide = NicheCode(
            found.rule, pad(code, (0, n_hidden - code.shape[2])), _GAIN * found.share.sqrt()
        )
        values, columns = wide.values().cpu().numpy(), wide.columns().cpu().numpy()
        starts = np.arange(len(x) + 1) * values.shape[1]
        shape = len(x), len(units) * (n_hidden + 1)
        blocks.append(sparse.csr_matrix((values.ravel(), columns.ravel(), starts), shape))
    matrix = sparse.vstack(blocks, format="csr")
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def strongest_rule(system: Reducer, matrix: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The rule with the largest share in each row of a niche matrix, and its code."""
    width, units = system.settings.n_components + 1, system.code_units().cpu().numpy()
    matrix = sparse.csr_array(check_codes("X", matrix, len(units) * width, accept_sparse="csr"))
    preference = np.ones(len(units))
    preference[: system.n_general] = 1e-4  # a general rule has a whole share of every row
    rule = (matrix[:, width - 1 :: width] * preference).tocsr().argmax(axis=1)
    columns = rule[:, None] * width + np.arange(width)
    block = matrix[np.arange(len(rule)).repeat(width), columns.ravel()].reshape(-1, width)
    code = block[:, :-1] / np.maximum(block[:, -1:], 1e-30)
    code[:, : None if units.shape[1] == 1 else units.shape[1]] *= units[rule]
    return rule, code
