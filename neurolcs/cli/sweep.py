"""`neurolcs sweep`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def sweep(
    file: Annotated[Path, Argument(help="A TOML file: seeds, [settings], [grid], [cases.NAME].")],
    out: Annotated[
        Path | None, Option(help="The sweep's folder. Default: runs/ and the file's name.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="Local processes. Default: one per GPU, or else per core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None,
    device: Annotated[str, Option(help="auto gives each worker a GPU if it can; or cpu.")] = "auto",
) -> None:
    """Run a grid of settings and seeds, skipping finished runs."""
    from neurolcs.sweeps.file import read_sweep

    parts, folder = read_sweep(file), out or Path("runs") / file.stem

    from neurolcs.cli.display import print_summary
    from neurolcs.sweeps import results, sweeping

    try:
        result = sweeping.sweep(
            **parts,
            out=folder,
            workers=workers,
            scheduler=scheduler,
            device=device,
            relative_to=file.parent,
            report=lambda line: print(line, file=sys.stderr, flush=True),
        )
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the finished runs.", file=sys.stderr)
        raise Exit(130) from None
    print(f"Mean ± standard deviation over the seeds\n{result}\n")
    print_summary(
        {
            "tables": f"{folder / results.SUMMARY_FILE}, {folder / results.RUNS_FILE}",
            "curves": f"tensorboard --logdir {shlex.quote(str(folder))}",
        }
    )
    if n_failed := len(result.failures):
        raise ValueError(
            f"{n_failed:,} of {len(result.runs):,} runs failed: "
            f"see {folder / results.FAILURES_FILE}; the same command tries them again"
        )
