"""Options that every training command takes."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path | None, Option(help="The run folder. Default: a new one under runs/.")]
Seed = Annotated[int, Option(min=0, help="The same seed repeats a run exactly on the CPU.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N; auto picks CUDA for large work.")]
Resume = Annotated[bool, Option("--resume", help="Continue the interrupted run in --out.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already at --out.")]


def run_folder(out: Path | None, name: str, resume: bool) -> Path:
    """The folder that `--out` names, or else a new one called after `name`."""
    from neurolcs.runs.folder import unused_folder

    if out is None and resume:
        raise ValueError("--resume needs --out, the folder of the run to continue")
    return out or unused_folder(Path("runs") / name)
