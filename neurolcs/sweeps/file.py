"""A sweep's TOML file, as the arguments of `sweep`."""

import tomllib
from pathlib import Path
from typing import Any

from neurolcs.data import names

MAX_FILE_BYTES = 10**6
_PARTS = ("seeds", "settings", "grid", "cases")


def read_sweep(path: Path) -> dict[str, Any]:
    """The file's `seeds`, `settings`, `grid` and `cases`, which `sweep` goes on to check."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES / 1e6:g} MB, too large for a sweep file")
    try:
        parts = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if strays := [name for name in parts if name not in _PARTS]:
        raise ValueError(
            f"{path} has {names.listed(strays)} at its top level, which takes only seeds, "
            "[settings], [grid] and [cases.NAME]: a setting goes under one of those"
        )
    return parts
