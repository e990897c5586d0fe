"""Options of the commands that read a table: one for each field of `ReadOptions`."""

from typing import Annotated, Any

from typer import Option


def _option(flag: str, metavar: str, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False)


Separator = Annotated[
    str | None, _option("--separator", "CHAR", "What is between cells: a character, tab or space.")
]
Decimal = Annotated[str | None, _option("--decimal", "CHAR", "The decimal mark: '.' or ','.")]
Encoding = Annotated[str | None, _option("--encoding", "NAME", "The text's, such as cp1251.")]
HeaderRow = Annotated[
    int | None, _option("--header-row", "ROW", "The row of names, from 1; 0 if there is none.")
]
FirstRow = Annotated[int | None, _option("--first-row", "ROW", "The first row of data.")]
LastRow = Annotated[int | None, _option("--last-row", "ROW", "The last row of data.")]
BlankRows = Annotated[
    str | None, _option("--blank-rows", "keep|skip", "Whether blank rows are missing values.")
]
Sheet = Annotated[
    str | None, _option("--sheet", "NAME", "A workbook's sheet, or an .npz file's array.")
]
Missing = Annotated[
    list[str] | None, _option("--missing", "TEXT", "Another spelling of missing. Repeatable.")
]
Keep = Annotated[
    list[str] | None, _option("--keep", "COLUMN", "A feature that looks like an id. Repeatable.")
]
