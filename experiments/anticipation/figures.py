"""Redraw Figures 2, 3, 5, 6 and 8 to 13 of the MCSL and YCSL paper, and run its t-test."""

import tempfile

import pandas as pd
from scipy.stats import ttest_ind

from experiments.anticipation.output import band, grid, options, report, save
from neurolcs import MCSL, YCSL, Maze, sweep
from neurolcs.ternary import two_location

T_MAZE = {
    "5": (MCSL, "5", {}),
    "6a": (YCSL, "6a", {}),
    "6b": (MCSL, "6b", {}),
    "5 + cover": (MCSL, "5", {"anticipation_cover": "unchanged"}),
    "6a + cover": (YCSL, "6a", {"anticipation_cover": "unchanged", "ga": "niche"}),
    "6b + cover": (MCSL, "6b", {"anticipation_cover": "unchanged"}),
}
WOODS = {
    figure: (YCSL if figure in ("9a", "10b", "11b", "12b", "13") else MCSL, figure, {})
    for figure in ("8a", "8b", "9a", "9b", "10a", "10b", "11a", "11b", "12a", "12b", "13")
}
CURVES = {
    "online_score": {"label": "online score", "color": "C0"},
    "map_accuracy": {"label": "whole-map accuracy", "color": "C1"},
    "specificity": {"label": "specificity", "color": "C2"},
    "actions_per_match_set": {"label": "share of actions in [M]", "color": "C7", "ls": ":"},
    "mutation_rate": {"label": "mutation rate", "color": "C3"},
    "mutation_rate_action": {"label": "its action part", "color": "C4"},
}


def draw_model(out):
    figure, panels = grid(2, 2, sharex=True)
    rewards, rows = two_location.rewards(), {}
    colours = {1000: "C0", 500: "C1", 0: "C3"}
    for row, (system, estimate) in enumerate((("mcsl", "fitness"), ("ycsl", "error"))):
        path = two_location.simulate(system, 6000)
        for column, name in enumerate(("numerosity", estimate)):
            axes = panels[2 * row + column]
            for curve, reward in zip(getattr(path, name).T, rewards.values(), strict=True):
                axes.plot(curve, color=colours[reward], lw=1, label=f"reward {reward:.0f}")
            axes.set_title(f"Fig. {row + 2}{'ab'[column]}: {system.upper()} {name}", fontsize=10)
            axes.set_xlabel("GA calls" * row)
        final = path.numerosity[-1]
        unsettled = ((path.numerosity - final).abs().amax(1) > 1).nonzero()
        rows[system] = {"within one copy of the end from": int(unsettled[-1]) + 1} | {
            rule: float(copies)
            for rule, copies in zip(two_location.RULES, final, strict=True)
            if copies > 0.5
        }
    save(figure, out / "anticipation-model.png")
    report(pd.DataFrame(rows).T, out / "two-location.csv")


def sweep_set_ups(set_ups, name, n_steps, n_seeds):
    """What every run logged, with its set-up's title as `case`."""
    cases = {
        title: {"model": system.__name__, "paper": published, **changes}
        for title, (system, published, changes) in set_ups.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        result = sweep({"maze": name, "n_steps": n_steps}, cases=cases, seeds=n_seeds, out=folder)
        if len(result.failures):
            raise SystemExit(result.failures[["case", "seed", "failure"]].to_string())
        return result.curves().set_index("case")


def draw_set_ups(set_ups, name, n_steps, n_seeds, out):
    """Draw a panel for each set-up, and return the logs of all."""
    maze, logs = Maze.named(name), {}
    curves = sweep_set_ups(set_ups, name, n_steps, n_seeds)
    figure, panels = grid(-(-len(set_ups) // 3), 3, sharey=True)
    for axes, (title, (system, _, _)) in zip(panels, set_ups.items(), strict=False):
        logs[title] = log = curves.loc[[title]].dropna(axis=1, how="all").reset_index(drop=True)
        for metric in filter(log.__contains__, CURVES):
            scale = maze.action_space.n if metric == "actions_per_match_set" else 1
            band(axes, log, metric, scale, **CURVES[metric])
        axes.set_title(f"Fig. {title}: {system.__name__}", fontsize=10)
        axes.set_ylim(0, 1.03)
    for axes in panels[len(set_ups) :]:
        axes.remove()
    panels[len(set_ups) - 2].set_xlabel("thousand steps")
    save(figure, out / f"anticipation-{name}.png")
    return pd.concat(logs, names=["figure", None])


def summarise(logs, path):
    """Report the last log's means and standard deviations, and return that log."""
    last = logs[logs.step == logs.step.max()]
    by_figure = last.drop(columns=["step", "seed", "distinct_rules"]).groupby("figure", sort=False)
    table = by_figure.mean().join(
        by_figure[["map_accuracy", "specificity"]].std().add_suffix("_sd")
    )
    curves = logs.groupby(["figure", "step"]).online_score.mean()
    table["online_0.9_at"] = curves[curves >= 0.9].reset_index("step").groupby("figure").step.min()
    report(table, path)
    return last


def t_tests(last, path):
    """Is specificity higher with self-adaptation? The paper tests 10a against 8b."""
    rows = {}
    for fixed, adaptive in (("8b", "10a 11a 12a"), ("9a", "10b 11b 12b")):
        for figure in adaptive.split():
            test = ttest_ind(last.specificity[figure], last.specificity[fixed], equal_var=False)
            rows[f"{figure} against {fixed}"] = {"t": test.statistic, "p": f"{test.pvalue:.1e}"}
    report(pd.DataFrame(rows).T, path)


def main():
    arguments = options(__doc__)
    out, n_seeds = arguments.out, arguments.seeds
    draw_model(out)
    summarise(draw_set_ups(T_MAZE, "tmaze", 30_000, n_seeds, out), out / "tmaze.csv")
    last = summarise(draw_set_ups(WOODS, "woods10", 400_000, n_seeds, out), out / "woods10.csv")
    t_tests(last, out / "t-tests.csv")


if __name__ == "__main__":
    main()
