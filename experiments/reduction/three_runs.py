"""Log a healthy fit, a drifting stream and a fit of noise, and draw their curves. One minute.

`tensorboard --logdir runs/benchmarks/three-runs` then shows the same curves.
"""

import shutil

import numpy as np
from matplotlib.figure import Figure

from experiments.protocol import load_split, start
from experiments.reduction.evolution import after_drift, make
from neurolcs.reports import plot_curves
from neurolcs.tracking.tracker import read_metrics

PANELS = [
    ["error/train", "error/held_out"],
    ["rules/count"],
    ["ga/offspring"],
    ["rules/specificity", "rules/mutation_rate"],
]


def main() -> None:
    options = start(__doc__, sets=["pendigits"])
    data, root = load_split(options.data, options.sets[0]), options.out / "three-runs"
    shutil.rmtree(root, ignore_errors=True)
    make(data, 0, log_dir=root / "healthy").fit(data.train)
    after_drift(data, make(data, 0, log_dir=root / "drifting"))
    make(data, 0, log_dir=root / "noise").fit(
        np.random.default_rng(0).normal(size=data.train.shape)
    )

    figure = Figure((12, 7), layout="constrained")
    runs = "healthy", "drifting", "noise"
    for row, run in zip(figure.subplots(len(runs), len(PANELS)), runs, strict=True):
        for axes, names in zip(row, PANELS, strict=True):
            plot_curves(axes, root / run, names)
            axes.set_ylim(bottom=0)
        row[0].set_ylabel(run, fontsize="x-large")
        print(run, len(read_metrics(root / run)), "points")
    figure.savefig(options.out / "three-runs.png", dpi=90)


if __name__ == "__main__":
    main()
