"""Giving a command the options that say how a table is read."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neurolcs.cli import reading

Data = Annotated[Path, Argument(help="A .csv, .tsv, .xlsx, .parquet, .npy or .npz file.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column that is no feature. Repeatable.")
]
_FIELDS = (
    *("separator", "decimal", "encoding", "header_row", "first_row", "last_row"),
    *("blank_rows", "sheet", "missing", "keep"),
)


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Replace `command`'s parameter `options`, a dict, by one option for each of its entries."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _FIELDS}
        command(**arguments, options={name: v for name, v in given.items() if v is not None})

    aliases = {name: getattr(reading, name.title().replace("_", "")) for name in _FIELDS}
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.name != "options"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=alias)
        for name, alias in aliases.items()
    ]
    vars(with_options)["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
