"""The settings that say what a file leaves ambiguous."""

from dataclasses import dataclass

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is None is worked out from the file.

    Rows count from 1, blank ones included, as a spreadsheet shows them.

    Attributes
    ----------
    separator
        The character between cells, or "tab" or "space".
    decimal
        The decimal mark, "." or ",". The other one may then group thousands.
    encoding
        The name of a Python codec.
    header_row
        The row of column names, or 0 if there is none.
    first_row, last_row
        The ends of the data, to leave out a row of units or of totals.
    blank_rows
        "keep" reads blank rows as rows of missing values, and "skip" leaves them out.
    sheet
        A workbook's sheet, by name or by number from 1, or the array of an .npz file.
    missing
        More spellings of a missing value, such as "-999".
    keep
        Numeric columns to use as features although they look like ids or dates.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    first_row: int | None = None
    last_row: int | None = None
    blank_rows: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | list[str] | None = None
    keep: tuple[str, ...] | list[str] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_WORDS.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise ValueError(
                    f"--separator must be one ASCII character, tab or space, not {separator!r}"
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.blank_rows not in (None, "keep", "skip"):
            raise ValueError(f"--blank-rows must be keep or skip, not {self.blank_rows!r}")
        if (self.header_row or 0) < 0:
            raise ValueError(f"--header-row must be 0 or more, not {self.header_row}")
        for flag, row in (("--first-row", self.first_row), ("--last-row", self.last_row)):
            if row is not None and row <= (self.header_row or 0):
                raise ValueError(f"{flag} must be {(self.header_row or 0) + 1} or more, not {row}")
