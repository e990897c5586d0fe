"""How a run ends when it is asked to stop. The command line imports this without torch."""

import shlex
from pathlib import Path


class Interrupted(Exception):
    """A signal stopped the run, after its checkpoint was saved."""

    def __init__(self, signal_number: int, folder: Path) -> None:
        out = shlex.quote(str(folder))
        super().__init__(f"Stopped and saved. Add --resume --out {out} to continue.")
        self.signal_number = signal_number
        self.exit_code = 128 + signal_number
