"""The settings that say what a file leaves ambiguous."""

from dataclasses import dataclass

from neurolcs.data.columns import KINDS, Kind, require_kind
from neurolcs.data.dates import ORDERS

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
        Columns to use as features although they look like ids or free text.
    kind
        "COLUMN=KIND" for each column whose kind isn't to be guessed.
    numbers_only
        Whether to set text, dates, percentages and amounts of money aside.
    date_order
        "dmy", "mdy" or "ymd", for dates such as 01/02/03.
    first_index
        The number of a libsvm file's first column, 0 or 1.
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
    kind: tuple[str, ...] | list[str] | None = None
    numbers_only: bool | None = None
    date_order: str | None = None
    first_index: int | None = None

    def kinds(self) -> dict[str, Kind]:
        """The kind that `kind` gives each column that it names."""
        kinds: dict[str, Kind] = {}
        for text in self.kind or ():
            name, _, kind = text.rpartition("=")
            if not name or kind not in KINDS:
                raise ValueError(
                    f"--kind must be COLUMN=KIND with one of {', '.join(KINDS)}, not {text!r}"
                )
            kinds[name] = require_kind(name, kind)
        return kinds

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
        self.kinds()
        if self.date_order not in (None, *ORDERS):
            raise ValueError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}")
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"--first-index must be 0 or 1, not {self.first_index!r}")
        if self.blank_rows not in (None, "keep", "skip"):
            raise ValueError(f"--blank-rows must be keep or skip, not {self.blank_rows!r}")
        if (self.header_row or 0) < 0:
            raise ValueError(f"--header-row must be 0 or more, not {self.header_row}")
        for flag, row in (("--first-row", self.first_row), ("--last-row", self.last_row)):
            if row is not None and row <= (self.header_row or 0):
                raise ValueError(f"{flag} must be {(self.header_row or 0) + 1} or more, not {row}")
