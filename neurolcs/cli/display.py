"""What the commands show: a progress bar, notes and a closing summary."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neurolcs.estimators import base


@contextmanager
def progress_bar(title: str) -> Iterator["base.Callback"]:
    """Yield a callback for `fit` that draws a bar on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn(title, markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=4)
    task = bar.add_task("", total=1.0)

    def show(progress: "base.Progress") -> None:
        bar.start()  # not before: a mistake in the settings gets its one line and no bar
        figures = "  ".join(f"{name} {value:.4g}" for name, value in progress.metrics.items())
        bar.update(task, completed=progress.fraction, description=figures)

    try:
        yield show
        bar.update(task, completed=1.0)
    finally:
        if bar.live.is_started:
            bar.stop()


def print_note(note: object) -> None:
    print("note:", " ".join(str(note).splitlines()), file=sys.stderr)


def print_summary(rows: Mapping[str, object]) -> None:
    """Print names and values in two columns, as plain text."""
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:<{width}}  {value}")


def where_files_are(folder: Path) -> dict[str, object]:
    return {
        "model": folder / "model.safetensors",
        "curves": f"tensorboard --logdir {shlex.quote(str(folder))}",
        "report": f"neurolcs report {shlex.quote(str(folder))}",
    }
