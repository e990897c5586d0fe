"""Giving a command the options that say how a table is read."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

FILES = ".csv, .xlsx, .parquet, .arff, .svm, .npy or .npz"
Data = Annotated[Path, Argument(help=f"A {FILES} file.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
]


def _option(kind: Any, metavar: str, text: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, show_default=False)]


#: An option for each field of `ReadOptions`: `header_row` is typed as --header-row.
_OPTIONS = {
    "separator": _option(str, "CHAR", "What is between cells: a character, tab or space."),
    "decimal": _option(str, "CHAR", "The decimal mark: '.' or ','."),
    "encoding": _option(str, "NAME", "The text's encoding, such as cp1251."),
    "header_row": _option(int, "ROW", "The row of names, from 1; 0 if there is none."),
    "first_row": _option(int, "ROW", "The first row of data."),
    "last_row": _option(int, "ROW", "The last row of data."),
    "blank_rows": _option(str, "keep|skip", "Whether blank rows are missing values."),
    "sheet": _option(str, "NAME", "A workbook's sheet, or an .npz file's array."),
    "missing": _option(list[str], "TEXT", "Another spelling of missing. Repeatable."),
    "keep": _option(list[str], "COLUMN", "Use a column that looks like an id. Repeatable."),
    "kind": _option(
        list[str],
        "COLUMN=KIND",
        "number, flag, category, date or unused. Repeatable.",
    ),
    "numbers_only": Annotated[
        bool | None, Option("--numbers-only", help="Use only plain numbers as features.")
    ],
    "date_order": _option(str, "dmy|mdy|ymd", "How to read a date such as 01/02/03."),
    "first_index": _option(int, "0|1", "The number of a libsvm file's first column."),
}


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Replace `command`'s parameter `options`, a dict, by one option for each of its entries."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        command(**arguments, options={name: v for name, v in given.items() if v is not None})

    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.name != "options"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    vars(with_options)["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
