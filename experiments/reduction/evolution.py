"""What the GA adds: a rare class, drift and structure, beside evolve=False. About 10 minutes."""

from itertools import count
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.decomposition import IncrementalPCA
from sklearn.neighbors import KNeighborsClassifier

from experiments.protocol import Split, geometric_mean, load_split, show, start
from neurolcs import YCSAE
from neurolcs.neural.engine import system

MEMORIES = (0.1, 0.3, 1, 32)  # in horizons; the last is the default


def make(data: Split, seed: int, **changes) -> YCSAE:
    return YCSAE(**{"n_components": data.n_components, "random_state": seed, **changes})


def rare_class(data: Split, seed: int) -> dict:
    """The error on a class cut to a twentieth, with the GA over without."""
    kept = (data.y_train != 0) | (np.cumsum(data.y_train == 0) % 20 == 0)
    rare, ours = data.test[data.y_test == 0], make(data, seed).fit(data.train[kept])
    without = make(data, seed, evolve=False, n_rules=ours.n_rules_).fit(data.train[kept])
    return {"rare class": ours.score(rare) / without.score(rare)}


def batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, max(7, len(rows) // 250))


def after_drift(data: Split, model, reconstruct=lambda m, x: m.decode(*m.encode(x))) -> float:
    """Half the classes stream past, then the others, each batch tested before it is learnt.

    The first call has half of the early rows, so it fixes the rule count.
    """
    early, errors = data.y_train <= data.y_train.max() // 2, []
    first, rest = np.array_split(data.train[early], 2)
    for batch in (first, *batches(rest)):
        model.partial_fit(batch)
    for batch in batches(data.train[~early]):
        errors.append(np.mean((reconstruct(model, batch) - batch) ** 2))
        model.partial_fit(batch)
    return float(np.mean(errors))


def drift(data: Split, seed: int) -> dict:
    """Without the GA the rules are as many, and get the memory that suits them best on this set.

    A rule's step is one over the rows that it recalls, so a shorter memory takes longer steps.
    """
    ours, without = after_drift(data, make(data, seed)), []
    for horizons in MEMORIES:
        with patch.object(system, "_LONGEST_MEMORY", horizons):
            without.append(after_drift(data, make(data, seed, evolve=False)))
    pca = IncrementalPCA(data.n_components + 1)
    pca = after_drift(data, pca, lambda m, x: m.inverse_transform(m.transform(x)))
    return {"drift": ours / min(without), "over IncrementalPCA": ours / pca}


def steadiness(data: Split, seed: int) -> float:
    """The points that a classifier, frozen after one call of 300 rows or more, loses over ten."""
    first, later = np.split(np.arange(len(data.train)), [max(300, len(data.train) // 11)])
    rest = np.array_split(later, 10)
    model = make(data, seed).partial_fit(data.train[first])
    frozen = KNeighborsClassifier().fit(model.transform(data.train[first]), data.y_train[first])
    before = frozen.score(model.transform(data.test), data.y_test)
    for rows in rest:
        model.partial_fit(data.train[rows])
    return 100 * (before - frozen.score(model.transform(data.test), data.y_test))


def structure(data: Split, seed: int) -> dict:
    """The target is 0.8 of the default model's held-out error, with up to 3H nodes."""
    target = 0.8 * make(data, seed).fit(data.train).validation_error_
    widest = {"n_components": 3 * data.n_components}
    model = make(data, seed, target_error=target, **widest).fit(data.train)
    length = model.describe_rules().n_hidden.to_numpy()[model.encode(data.test)[0]].mean()
    score = model.score(data.test)
    for width in count(int(length)):
        fixed = make(data, seed, n_components=width, n_rules=model.n_rules_).fit(data.train)
        if fixed.score(data.test) >= score:
            break
    return {
        "error over target": -score / data.train.var(0).mean() / target,
        "rules": model.n_rules_,
        "mean code": length,
        "fixed H": width,
        "code over fixed H": length / width,
    }


def main() -> None:
    options, ratios, shapes = start(__doc__, seeds=1), {}, {}
    for name in options.sets:
        data, seeds = load_split(options.data, name), range(options.seeds)
        ratios[name] = pd.DataFrame([rare_class(data, s) | drift(data, s) for s in seeds]).mean()
        shapes[name] = structure(data, 0) | {"frozen classifier's loss": steadiness(data, 0)}
        print(name, ratios[name].round(3).to_dict(), shapes[name], flush=True)
    table = pd.DataFrame(ratios).T
    table.loc["mean"] = table.apply(geometric_mean)
    show("With the GA, over without", table)
    table = pd.DataFrame(shapes).T
    show("Structure and steadiness, one seed", table)
    print("Mean code over fixed H:", geometric_mean(table["code over fixed H"]))


if __name__ == "__main__":
    main()
