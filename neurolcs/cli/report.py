"""`neurolcs report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neurolcs.cli.apply import Run
from neurolcs.cli.display import print_note
from neurolcs.cli.tables import Ignore, reads_a_table


@reads_a_table
def report(
    run: Run,
    out: Annotated[Path | None, Option(help="The page. Default: report.html in RUN.")] = None,
    data: Annotated[
        Path | None, Option(help="The table or maze, if it has moved or was not recorded.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to colour by. Default: the run's.")
    ] = None,
    ignore: Ignore = None,
    *,
    options: dict[str, Any],
) -> None:
    """Write one HTML page about a run."""
    from neurolcs.runs.report import write_report

    page, notes = write_report(
        run, out, data=data, label=label, ignore=ignore or (), options=options
    )
    for note in notes:
        print_note(note)
    print(f"Wrote {page}")
