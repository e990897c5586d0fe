"""Calling ExSTraCS (GPL), HEROS (academic licence) and xcsf (GPL) for a set CPU time.

Each peer takes rows, labels, a seed, its seconds and one set-up, and returns its `predict`.
ExSTraCS and HEROS are by R. Urbanowicz and others.
"""

from collections.abc import Callable
from functools import partial

import joblib
import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler

from experiments import xcsf_peer
from experiments.protocol import clock
from experiments.reduction.broad import Task
from experiments.reduction.peers import grid

MOST_LEVELS = 10  # a column with no more values is discrete, as by ExSTraCS's default
RELIEF_ROWS = 2_000  # more give better feature weights, at a cost that grows as their square


def lasting(seconds: float, counter: str) -> property:
    """An iteration limit that the model's attribute `counter` reaches in `seconds` from now.

    These peers slow down as rules accumulate, so no count from a trial holds them to a time. The
    limit is projected from the pace so far, because ExSTraCS feeds back by the share of it done.
    """
    started = clock()

    def limit(model) -> int:
        count, share = getattr(model, counter, 0), (clock() - started + 1e-6) / seconds
        return int(count / share) + 2 if share < 1 else max(count, 2)

    return property(limit, lambda *_: None)


def exstracs(X, y, seed, seconds, discrete, weights, nu, compaction, balanced) -> Callable:
    """Without `balanced`, votes ignore the classes' sizes, as plain accuracy does."""
    from skExSTraCS import ExSTraCS

    class Timed(ExSTraCS):
        learning_iterations = lasting(seconds, "iterationCount")

    columns = {"discrete_attribute_limit": "d", "specified_attributes": np.flatnonzero(discrete)}
    settings = {"nu": nu, "rule_compaction": compaction, "expert_knowledge": weights}
    model = Timed(random_state=seed, **columns, **settings).fit(X, y)
    data = model.env.formatData
    data.majorityClass = np.bincount(y).argmax()  # or unmatched rows get the highest label
    if not balanced:
        data.classPredictionWeights = dict.fromkeys(data.classPredictionWeights, 1.0)
    return model.predict


def heros(X, y, seed, seconds, discrete, weights, nu, rows, start, phases) -> Callable:
    """Its first phase evolves rules. Its second evolves sets of them, in half of the time.

    It scores every new rule on every row, so it can gain from fewer: `rows` × √seconds.
    """
    from skheros import HEROS

    class Timed(HEROS):
        iterations = lasting(seconds / phases, "iteration")
        if phases == 2:
            model_iterations = lasting(seconds, "model_iteration")
        model_iteration = 0  # read even where the second phase, which sets it, is off

    settings = {"nu": nu, "rule_pop_init": start, "pop_size": 500, "model_pop_size": 20}
    model = Timed(model_iterations=0, alternate_mode=None, random_state=seed, **settings)
    some = slice(int(min(len(X), rows * seconds**0.5)))
    with joblib.parallel_config("sequential"):  # its forests ask for every core
        model.fit(X[some], y[some], cat_feat_indexes=np.flatnonzero(discrete).tolist(), ek=weights)
    return partial(model.predict, whole_rule_pop=phases == 1)


def xcsf(X, y, seed, seconds, measured, rules, rate=0.0, box=0.0, bits=False) -> Callable:
    """Neural rules; with `box`, intervals with linear outputs; with `bits`, ternary strings."""
    targets = ((y - y.mean()) / y.std())[:, None] if measured else np.eye(y.max() + 1)[y]
    scaled = MinMaxScaler(clip=True).fit(X).transform if box else np.asarray
    if bits:
        condition = {"type": "ternary", "args": {"bits": 1, "p_dontcare": 0.65}}
        settings = {"condition": condition, "prediction": {"type": "constant"}, "pop_init": False}
        settings |= {"e0": 0.01, "alpha": 0.1, "nu": 5, "ea": {"subsumption": True}}
    elif box:
        prediction = {"type": "rls_linear" if measured else "nlms_linear"}
        settings = {"prediction": prediction, **xcsf_peer.boxes(box)}
    else:
        shape = (32, "selu"), (targets.shape[1], "linear")
        settings = {"prediction": xcsf_peer.layers(*shape, **xcsf_peer.descent(rate))}
        if not measured:
            settings["prediction"]["args"]["layer_2"] = {"type": "softmax", "scale": 1}
    system = xcsf_peer.build(X.shape[1], targets.shape[1], seed, pop_size=rules, **settings)
    xcsf_peer.train(system, scaled(X), targets, seconds)

    def predict(rows: np.ndarray) -> np.ndarray:
        outputs = xcsf_peer.predict(system, scaled(rows), targets.mean(0))
        return y.mean() + y.std() * outputs[:, 0] if measured else outputs.argmax(1)

    return predict


def feature_weights(X: np.ndarray, y: np.ndarray, discrete: np.ndarray) -> list[float]:
    """MultiSURF (Urbanowicz and others, 2018), with all other classes as one.

    A column gains by differing between near rows of unlike classes, and loses by differing between
    near rows of one class. A row is near if its distance is half a deviation under the mean.
    """
    X, y = MinMaxScaler().fit_transform(X[:RELIEF_ROWS]).astype(np.float32), y[:RELIEF_ROWS]

    def differences():
        for values, is_discrete in zip(X.T, discrete, strict=True):
            yield values[:, None] != values if is_discrete else abs(values[:, None] - values)

    distance = sum(differences(), np.float32(0))
    np.fill_diagonal(distance, np.nan)
    near = distance < (np.nanmean(distance, 1) - np.nanstd(distance, axis=1) / 2)[:, None]
    misses, hits = (
        pairs / pairs.sum(1, keepdims=True).clip(1)
        for pairs in (near & (y[:, None] != y), near & (y[:, None] == y))
    )
    credit = ((misses - hits) / len(X)).astype(np.float32)
    return [float(np.vdot(credit, each)) for each in differences()]


def with_columns(peer: Callable, setups: list[dict], task: Task, noiseless: bool) -> tuple:
    """For ExSTraCS and HEROS, whose authors advise feature weights, and nu = 1 under any noise.

    Their tests never match a gap. So a discrete column's gap is a level, and a number's is the
    median, with a flag.
    """
    train, test, discrete = task.numeric()
    discrete = discrete | [len(np.unique(values)) <= MOST_LEVELS for values in train.T]
    level = np.nanmin(train, 0) - 1
    parts = [np.where(discrete & np.isnan(rows), level, rows) for rows in (train, test)]
    imputer = SimpleImputer(strategy="median", add_indicator=True).fit(parts[0])
    train, test = (imputer.transform(rows).astype(float) for rows in parts)
    discrete = np.pad(discrete, (0, train.shape[1] - len(discrete)), constant_values=True)
    weights = feature_weights(train, task.y_train, discrete)
    peer = partial(peer, discrete=discrete, weights=weights, nu=10 if noiseless else 1)
    return peer, setups, train, test


def for_xcsf(task: Task, noiseless: bool) -> tuple:
    train, test = task.prepared()
    setups = [
        *grid(rules=[20], rate=[0.002, 0.01, 0.05]),
        *grid(rules=[100], rate=[0.01]),
        *grid(rules=[1000], box=[0.2, 0.35]),
        *grid(rules=[200], box=[0.9]),
    ]
    if np.isin(train, (0, 1)).all():
        # Ternary rules solve a noiseless problem, but abruptly, so a short trial wouldn't show it.
        ternary = grid(rules=[5 * train.shape[1] ** 2 // 2], bits=[True])
        setups = ternary if noiseless else setups + ternary
    return partial(xcsf, measured=task.is_measurement), setups, train, test


EXSTRACS_SETUPS = [
    {"compaction": "QRF", "balanced": True},  # its defaults
    *grid(compaction=["QRF", None], balanced=[False]),
]
HEROS_SETUPS = [
    *grid(rows=[500, 10_000], start=[None], phases=[1]),
    {"rows": 200, "start": "dt", "phases": 1},  # starts from a random forest's branches
    {"rows": 150, "start": None, "phases": 2},
]
#: each takes a task and whether it is noiseless, and gives the peer, its set-ups, and its rows
PEERS = {
    "ExSTraCS": partial(with_columns, exstracs, EXSTRACS_SETUPS),
    "HEROS": partial(with_columns, heros, HEROS_SETUPS),
    "xcsf": for_xcsf,
}
