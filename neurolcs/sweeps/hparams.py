"""TensorBoard's hyper-parameter view of a sweep: a row for each combination, over its seeds."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hp
from tensorboard.summary.writer.record_writer import RecordWriter

from neurolcs.files import replacing
from neurolcs.sweeps.grid import spelled
from neurolcs.sweeps.plan import Run
from neurolcs.sweeps.results import FIGURES
from neurolcs.sweeps.store import Stored

EVENTS_FILE = "events.out.tfevents.sweep"  # read last, as the others have a time in this place


def write_hparams(folder: Path, runs: list[Run], stored: Mapping[str, Stored]) -> None:
    """Show those of `runs` that are `stored`. The folder's other runs keep only their curves."""
    for path in folder.glob(f"*/{EVENTS_FILE}"):
        path.unlink()
    columns = _columns(runs)
    shown = {
        run.key: (row, stored[run.key]) for row, run in enumerate(runs) if run.key in stored
    }.values()
    figures = [name for name in FIGURES if any(name in run.figures for _, run in shown)]
    experiment = hp.hparams_config_pb(
        [hp.HParam(name, hp.Discrete(set(values))) for name, values in columns.items()],
        [hp.Metric(f"final/{name}", display_name=name) for name in figures],
    )
    _write_events(folder, [experiment], 0)
    for row, run in shown:
        values = {name: column[row] for name, column in columns.items()}
        start = hp.hparams_pb(values, trial_id=str(runs[row].point) or "all")
        finals = [
            Summary.Value(tag=f"final/{name}", simple_value=run.figures[name])
            for name in filter(run.figures.__contains__, figures)
        ]
        _write_events(run.folder, [start, Summary(value=finals)], int(run.figures["steps"]))


def _columns(runs: list[Run]) -> dict[str, list[Any]]:
    """Each run's value of each setting that differs. TensorBoard needs one type for a column."""
    given = [{"model": type(run.model).__name__} | run.point.settings for run in runs]
    names = dict.fromkeys(name for settings in given for name in settings)
    known = [
        run.model.settings() | settings | run.point.place
        for run, settings in zip(runs, given, strict=True)
    ]
    columns = {}
    for name in [*runs[0].point.place, *names]:
        values = [settings.get(name) for settings in known]
        texts, types = list(map(spelled, values)), set(map(type, values))
        if types <= {int, float}:
            values = list(map(float, values))  # type: ignore[arg-type]
        elif types != {bool}:
            values = list(texts)
        if name in ("model", *runs[0].point.place) or len(set(texts)) > 1:
            columns[name] = values
    return columns


def _write_events(folder: Path, summaries: Iterable[Any], step: int) -> None:
    with replacing(folder / EVENTS_FILE) as partial, partial.open("wb") as file:
        writer, now = RecordWriter(file), time.time()
        writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for summary in summaries:
            writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())
