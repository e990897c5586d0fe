"""How the kernels of acting are cached. They are apart, so learning alone doesn't compile them."""

from pathlib import Path

from neurolcs.jit import Entries
from neurolcs.ternary.kernels.jit import FILES

_FOLDER = Path(__file__).parent
_FILES = [*FILES, *sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "layout.py"]
#: For a function that Python calls.
entry = Entries(_FILES, "expand", "Compiling the kernels that choose actions, once.")
