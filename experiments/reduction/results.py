"""The reduction benchmark's tables and plot, from the records in a folder."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.protocol import geometric_mean, show


def first_time(curve: list, error: float) -> float:
    return next((seconds for seconds, reached in curve if reached <= error), np.inf)


def report(folder: Path) -> None:
    records = pd.DataFrame(json.loads((folder / "reduction.json").read_text()))
    runs = records.set_index(["method", "set", "seed"]).sort_index()
    deep = runs.loc["Deep AE"]
    race = pd.DataFrame(
        {
            "Deep AE": [first_time(run.curve, 1.02 * run.error) for run in deep.itertuples()],
            "YCSAE": list(map(first_time, runs.loc["YCSAE"].curve, deep.error)),
        },
        deep.index,
    )
    race = race.groupby("set").mean().loc[records["set"].unique()]

    def table(figure: str) -> pd.DataFrame:
        return records.pivot_table(figure, "set", "method", sort=False)

    error, accuracy, logistic = table("error"), table("accuracy"), table("logistic")
    seconds, speed, inverse = table("seconds"), table("rows_per_second"), table("inverse_error")
    show("Test error", error)
    show("5-NN accuracy", pd.concat([accuracy, accuracy.mean().to_frame("mean").T]))
    show("Logistic regression's accuracy", logistic)
    show("Fit, seconds", seconds, 2)
    show("Seconds to the deep autoencoder's error", race, 2)
    show("Transform, rows a second", speed)
    show("Numbers held", table("numbers"))
    show("Gates", pd.DataFrame({f: table(f).YCSAE for f in ("rules", "matching", "unmatched")}))
    show("Settings chosen", records.groupby(["set", "method"]).settings.first().unstack())

    ratios = {
        f"error over {peer}'s": error.YCSAE / error[peer] for peer in error if peer != "YCSAE"
    }
    ratios |= {
        "error over the best peer's": error.YCSAE / error.drop(columns="YCSAE").min(axis=1),
        "time to the deep autoencoder's error, over its own": race.YCSAE / race["Deep AE"],
        "logistic error rate over all features'": (1 - logistic.YCSAE)
        / (1 - logistic["All features"]),
        "fit time over UMAP's": seconds.YCSAE / seconds.UMAP,
        "transform rate over UMAP's": speed.YCSAE / speed.UMAP,
        "inverse_transform error over PCA's": inverse.YCSAE / inverse.PCA,
    }
    show("Ratios", pd.DataFrame(ratios).agg([geometric_mean, "min", "max"]).T)
    draw(records, folder / "error-against-time.png")


def draw(records: pd.DataFrame, path: Path) -> None:
    figure = Figure((10, 5.6), layout="constrained")
    panels = figure.subplots(2, 3).flat
    for axes, (name, runs) in zip(panels, records.groupby("set", sort=False), strict=False):
        methods = runs.dropna(subset="error").groupby("method", sort=False)
        for number, (method, seeds) in enumerate(methods):
            axes.plot(seeds.seconds, seeds.error, "o", ms=4, color=f"C{number}", label=method)
            for curve in seeds.curve.dropna():
                axes.plot(*zip(*curve, strict=True), color=f"C{number}", lw=1)
        axes.set(title=name, xscale="log", yscale="log", xlim=(0.0004, 50))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel("CPU seconds, one core")
    figure.supylabel("Test error")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    report(Path(sys.argv[1]))
