"""LCSClassifier, with and without its GA, against boosting where columns tell only together.

Points are accuracy in percent. Boosting is the better of its two tree sizes on each set. Excess
error is how far accuracy falls short of the best possible, and its ratio is the GA's over that of
random children. Each counts as at least one test row, so two perfect scores have a ratio of 1.
"""

import pandas as pd

from experiments.prediction import tasks
from experiments.protocol import show, start
from experiments.reduction.broad import Task

SETS = (*tasks.PROBLEMS, "epistasis", "epistasis_missing")
OURS = {"LCS": True, "Random children": False}
LEAVES = {"31 leaves": 31, "255 leaves": 255}
#: patient, because the loss stays level until a tree happens on the interaction
BOOSTING = {"max_iter": 2_000, "early_stopping": True, "n_iter_no_change": 50, "tol": 1e-4}


def compare(name: str, task: Task, seed: int) -> dict:
    fits = {method: tasks.fit_rules(task, seed, evolve) for method, evolve in OURS.items()}
    for method, leaves in LEAVES.items():
        fits[method] = tasks.fit_boosting(task, seed, max_leaf_nodes=leaves, **BOOSTING)
    return {method: tasks.plain_figures(task, *fit) for method, fit in fits.items()}


def summarise(name: str, means: pd.Series) -> dict:
    points, row = means["points"], {}
    boosting = max(LEAVES, key=lambda each: (points[each], -means["seconds", each]))
    for title, method in zip([*OURS, "Boosting"], [*OURS, boosting], strict=True):
        row |= {title: points[method], f"{title}, s": round(means["seconds", method], 1)}
    if name in tasks.PROBLEMS:
        best = tasks.PROBLEMS[name][2]
        evolved, random = (max(best - points[method], 100 / tasks.N_TEST) for method in OURS)
        row |= {"Best possible": best, "Excess error ratio": evolved / random}
    return row


def main() -> None:
    options = start(__doc__, SETS)
    records = tasks.run("interactions", options, compare, tasks.fit_rules)
    for title, means in tasks.groups(records):
        rows = {name: summarise(name, row) for name, row in means.iterrows()}
        show(title, pd.DataFrame(rows).T, digits=4)


if __name__ == "__main__":
    main()
