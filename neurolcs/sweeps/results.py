"""What a sweep found, as tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from neurolcs.data.writing import escape_formula
from neurolcs.files import replacing
from neurolcs.sweeps.grid import spelled
from neurolcs.sweeps.plan import Run
from neurolcs.sweeps.store import Stored
from neurolcs.sweeps.work import Failed
from neurolcs.tracking.tracker import read_metrics

RUNS_FILE, SUMMARY_FILE, FAILURES_FILE = "runs.csv", "summary.csv", "failures.log"
FIGURES = (
    *("error", "pca_error", "label_score", "pca_label_score"),
    *("map_accuracy", "ambiguous", "rules", "steps", "seconds"),
)


@dataclass(frozen=True, eq=False)
class SweepResult:
    """The outcome of `neurolcs.sweep`.

    Attributes
    ----------
    runs : DataFrame
        A row for each run: its case, its values in the grid, its `seed`, its figures, and its
        `folder`, or else the reason for its `failure`.
    summary : DataFrame
        A row for each combination: how many `runs` finished and `failed`, each figure's mean
        over the seeds, and its sample standard deviation as `error_sd` and so on.
    varied : list of str
        The columns that tell the combinations apart.
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    varied: list[str]

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of `runs` that failed."""
        return self.runs[self.runs["failure"].notna()]

    def curves(self) -> pd.DataFrame:
        """All that the finished runs logged: a row for each run and `step`."""
        finished = self.runs[self.runs["failure"].isna()].to_dict("records")
        return pd.DataFrame(
            {name: run[name] for name in [*self.varied, "seed"]} | record
            for run in finished
            for record in read_metrics(run["folder"])
        )

    def __str__(self) -> str:
        """The means and spreads, as a table of text."""
        table = self.summary[self.varied].map(spelled)
        counts = zip(self.summary["runs"], self.summary["failed"], strict=True)
        table["runs"] = [f"{n} of {n + failed}" if failed else str(n) for n, failed in counts]
        for name in filter(self.summary.__contains__, FIGURES):
            table[name] = list(map(_spread, self.summary[name], self.summary[f"{name}_sd"]))
        return str(table.to_string(index=False))


def tabulate(runs: list[Run], outcomes: Mapping[str, Stored | Failed]) -> SweepResult:
    """Gather the `outcomes`, by key, of `runs`, in which each point's seeds are together."""
    places = pd.DataFrame([run.point.place for run in runs], range(len(runs)), dtype=object)
    places = places.apply(lambda column: column if column.isna().any() else column.infer_objects())
    ends = [outcomes[run.key] for run in runs]
    figures = pd.DataFrame([getattr(end, "figures", {}) for end in ends], places.index)
    figures = figures[[name for name in FIGURES if name in figures]]
    table = places.assign(
        seed=[run.seed for run in runs],
        **figures,
        folder=[end.folder if isinstance(end, Stored) else None for end in ends],
        failure=[end.reason if isinstance(end, Failed) else None for end in ends],
    )
    point = places.index // len({run.seed for run in runs})
    summary = places[~point.duplicated()].reset_index(drop=True)
    summary["runs"] = table["folder"].groupby(point).count()
    summary["failed"] = table["failure"].groupby(point).count()
    for name, column in figures.items():
        summary[name] = column.groupby(point).mean()
        summary[f"{name}_sd"] = column.groupby(point).std()
    return SweepResult(table, summary, list(places))


def write_tables(folder: Path, result: SweepResult, failures: Mapping[str, Failed]) -> None:
    """Write both tables, and the traceback of each of `failures`, which are named by their runs."""
    for name, table in ((RUNS_FILE, result.runs), (SUMMARY_FILE, result.summary)):
        cells = table.assign(**{column: table[column].map(spelled) for column in result.varied})
        with replacing(folder / name) as partial:
            cells.map(_as_cell).to_csv(partial, index=False, lineterminator="\n")
    (folder / FAILURES_FILE).unlink(missing_ok=True)
    if failures:
        text = "\n".join(f"{run}\n{failure.details}" for run, failure in failures.items())
        (folder / FAILURES_FILE).write_text(text, encoding="utf-8")


def _as_cell(value: Any) -> Any:
    value = value.name if isinstance(value, Path) else value
    return escape_formula(value) if isinstance(value, str) else value


def _spread(mean: float, deviation: float) -> str:
    if pd.isna(mean):
        return "-"
    spread = "" if pd.isna(deviation) else f" ± {_rounded(deviation, 2)}"
    return _rounded(mean, 4) + spread


def _rounded(number: float, digits: int) -> str:
    return f"{number:,.0f}" if abs(number) >= 10**digits - 0.5 else f"{number:.{digits}g}"
