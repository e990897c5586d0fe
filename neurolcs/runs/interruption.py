"""How a run ends when it is asked to stop. The command line imports this without torch."""

from pathlib import Path


class Interrupted(Exception):
    """A signal stopped the run, after its checkpoint was saved."""

    def __init__(self, signal_number: int, folder: Path) -> None:
        super().__init__(f"Stopped and saved. Add --resume --out {folder} to continue.")
        self.exit_code = 128 + signal_number
