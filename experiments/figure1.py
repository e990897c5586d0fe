"""Redraw Figure 1 of the autoencoder paper: the rules' mean error on 11 and 20 noisy bits."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import neurolcs

TARGETS = {11: 1.1, 20: 1.55}  # the most that the final mean error should be, by bits
ROWS_PER_STEP = 4  # a step draws from its run's own rows, so nearly nine in ten draws are new


def run(n_steps, n_seeds, out, **where):
    """The `rules/error` of the published algorithm: a row for each width, seed and step."""
    result = neurolcs.sweep(
        {"paper": True, "max_steps": n_steps, "n_rows": ROWS_PER_STEP * n_steps},
        {"noisy_bits": list(TARGETS)},
        seeds=n_seeds,
        out=out,
        device="cpu",
        report=lambda line: print(line, flush=True),
        **where,
    )
    if len(result.failures):
        raise SystemExit(f"{len(result.failures)} runs failed: see {out / 'failures.log'}")
    return result.curves()


def draw(spreads, n_seeds, path):
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for n_bits in TARGETS:
        spread = spreads.loc[n_bits]
        steps = spread.index / 1000
        label = f"{n_bits} bits, ending at {spread['mean'].iloc[-1]:.2f}"
        (line,) = axes.plot(steps, spread["mean"], linewidth=1.4, label=label)
        axes.fill_between(steps, spread["min"], spread["max"], color=line.get_color(), alpha=0.2)
    axes.set(xlabel="thousand steps", ylabel="mean error ε of the rules", xlim=0, ylim=0)
    axes.set_title(f"YCSAE.paper(): mean, lowest and highest of {n_seeds} seeds", fontsize=10)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/figure1"))
    parser.add_argument("--picture", type=Path, default=Path("docs/images/figure1.png"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    given = parser.parse_args()
    curves = run(
        given.steps, given.seeds, given.out, workers=given.workers, scheduler=given.scheduler
    )
    errors = curves.groupby(["noisy_bits", "step"])["rules/error"]
    spreads = errors.agg(["mean", "std", "min", "max"])
    draw(spreads, given.seeds, given.picture)
    for n_bits, target in TARGETS.items():
        mean, deviation, lowest, highest = spreads.loc[n_bits].iloc[-1]
        print(
            f"{n_bits} bits after {given.steps:,} steps: {mean:.3f} ± {deviation:.3f} "
            f"(from {lowest:.3f} to {highest:.3f}); the target is at most {target}"
        )
    print(f"Wrote {given.picture}")


if __name__ == "__main__":
    main()
