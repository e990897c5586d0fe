"""LCSClassifier and LCSRegressor against gradient boosting, on 41 real data sets.

Points are AUC for two classes, accuracy for more and R² for a measurement, times 100. A ratio is
ours over boosting's. For each figure, boosting is whichever set-up is best on the group's average.
"""

from functools import partial

import numpy as np
import pandas as pd

from experiments.prediction import tasks
from experiments.protocol import geometric_mean, show, start
from experiments.reduction.broad import Task

LEAST_PROBABILITY = 1e-7  # caps one row's log-loss, as for a class that no training row has


def figures(task: Task, model, test, seconds: float) -> dict:
    found = {"points": task.points(model, test), "seconds": seconds}
    if not task.is_measurement:
        right = (model.predict_proba(test) * (task.y_test[:, None] == model.classes_)).sum(1)
        found["log-loss"] = float(-np.log(right.clip(LEAST_PROBABILITY)).mean())
    return found


def compare(
    name: str, task: Task, seed: int, ablate: bool = False, n_rules: int | None = None
) -> dict:
    methods = {}
    for method in ["LCS", "random children"][: 1 + ablate]:
        model, *rest = tasks.fit_rules(task, seed, method == "LCS", n_rules=n_rules or "auto")
        methods[method] = figures(task, model, *rest)
        if ablate:
            methods[method]["rules"] = int((model.describe_rules()["kind"] == "tests").sum())
    for method, settings in tasks.BOOSTING.items():
        methods[method] = figures(task, *tasks.fit_boosting(task, seed, **settings))
    return methods


def report(title: str, means: pd.DataFrame) -> None:
    points, boosting = means["points"], tasks.best_boosting(means["points"])
    table = {"LCS": points.LCS, "Boosting": boosting, "Lead": (points.LCS - boosting).round(2)}
    peers, ratios = {boosting.name: boosting}, {}
    for figure in ("log-loss", "seconds"):
        if figure in means and len(costs := means[figure].dropna(subset="LCS")):
            peer = min(tasks.BOOSTING, key=lambda each: geometric_mean(costs[each]))
            ratio = table[f"{figure.capitalize()} ratio"] = costs.LCS / costs[peer]
            ratios[figure] = [geometric_mean(ratio), ratio.max(), ratio.idxmax(), peer]
    table["Fit, s"] = means["seconds"].LCS
    if "rules" in means:
        table["Random children"] = peers["random children"] = points["random children"]
        table |= {"Rules": means["rules"].LCS, "Their rules": means["rules"]["random children"]}
    show(title, pd.DataFrame(table, index=means.index), digits=4)
    tasks.show_leads(points.LCS, peers)
    show("Ratios", pd.DataFrame(ratios, ["Geometric mean", "Worst", "Worst on", "Against"]).T)


def main() -> None:
    ablate = {"action": "store_true", "help": "also fit with evolve=False, and count rules"}
    n_rules = {"type": int, "help": "the most rules that a model may have"}
    options = start(__doc__, tasks.REAL_SETS, ablate=ablate, rules=n_rules)
    each = partial(compare, ablate=options.ablate, n_rules=options.rules)
    for group in tasks.groups(tasks.run("tables", options, each, partial(each, ""))):
        report(*group)


if __name__ == "__main__":
    main()
