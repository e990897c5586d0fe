"""What a column is used as, with all that it takes to read the same column again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from neurolcs.caching import FieldsOnly
from neurolcs.data import names
from neurolcs.data.levels import Level, LevelFinder

Kind: TypeAlias = Literal["number", "flag", "category", "date", "unused"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# A model file's key for each optional field. The keys never change, though the fields may.
_SAVED_AS = {
    "levels": "levels",
    "reason": "reason",
    "form": "form",
    "currency": "currency",
    "decimal": "decimal",
    "categorical": "categorical",
    "ordered": "ordered",
    "date_format": "date_format",
    "date_order": "date_order",
    "zone": "zone",
    "resolution": "resolution",
    "first_index": "first_index",
    "lost_level": "lost_level",
}


@dataclass(frozen=True)
class Column(FieldsOnly):
    """One column of a user's table.

    A cell's numeric form is a number's value, 0 or 1 for a flag, a category's place in `levels`
    (-1 if it isn't there), and a date's days since 1970. A missing cell's is NaN.

    Attributes
    ----------
    levels
        A category's values, or a flag's two with the false one first, as the user had them.
    reason
        Why an unused column was set aside.
    form, currency
        A number may be a "percent", an amount of "money" in a currency, or a "duration".
    decimal
        The decimal mark that its text was read with, if that had to be settled.
    categorical, ordered
        Whether a category's type declared its levels, and declared them to be in order.
    date_format, date_order
        How a date was written, in `strftime`'s codes, and "dmy", "mdy" or "ymd" if that had to
        be settled.
    zone, resolution
        A date's time zone, and the largest of `dates.RESOLUTIONS` that lost nothing.
    first_index
        On the first column of a libsvm file, the number that the file gave it.
    lost_level
        The place of a level, such as "None", that pandas would read from the file as NaN. It is
        set only if the file's column had no gaps, and a frame's gaps then stand for that level.
    """

    name: str
    kind: Kind
    levels: tuple[Level, ...] = ()
    reason: str = ""
    form: Literal["", "percent", "money", "duration"] = ""
    currency: str = ""
    decimal: str = ""
    categorical: bool = False
    ordered: bool = False
    date_format: str = ""
    date_order: str = ""
    zone: str = ""
    resolution: str = ""
    first_index: int | None = None
    lost_level: int | None = None

    def __post_init__(self) -> None:
        require_kind(self.name, self.kind)

    @property
    def is_plain_number(self) -> bool:
        """Whether its cells are their own numeric form."""
        return self.kind == "number" and not self.form

    @cached_property
    def finder(self) -> LevelFinder:
        """Looks values up among the levels."""
        return LevelFinder(self.levels)

    def detail(self) -> str:
        """A few words for people, or none for a plain number."""
        if self.kind == "category":
            return names.counted(len(self.levels), "ordered level" if self.ordered else "level")
        if self.kind == "flag":
            return " or ".join(str(level).strip() for level in self.levels)
        if self.kind == "date":
            written = f"written as {self.date_format}" if self.date_format else ""
            return ", ".join(filter(None, [written, self.zone and f"in {self.zone}"]))
        money = f"amounts in {self.currency}" if self.currency else "amounts"
        forms = {"percent": "percentages", "money": money, "duration": "durations in seconds"}
        return forms.get(self.form, self.reason)

    def saved(self) -> dict[str, Any]:
        """The column as JSON values. Fields that have their defaults are left out."""
        saved: dict[str, Any] = {"name": self.name, "kind": self.kind}
        for field, key in _SAVED_AS.items():
            if (value := getattr(self, field)) != getattr(Column, field):
                saved[key] = list(value) if field == "levels" else value
        return saved

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Column":
        """The column that `saved` came from."""
        fields = {field: saved[key] for field, key in _SAVED_AS.items() if key in saved}
        fields["levels"] = tuple(fields.get("levels", ()))
        return cls(saved["name"], saved["kind"], **fields)


def require_kind(name: str, kind: str) -> Kind:
    """`kind`, once it is known to be one of `KINDS`."""
    if kind not in KINDS:
        raise ValueError(
            f"column {names.shown(name)} can't be a {kind!r}: the kinds are {', '.join(KINDS)}"
        )
    return kind  # type: ignore[return-value]


def used(columns: Sequence[Column]) -> list[Column]:
    """The columns that are features."""
    return [column for column in columns if column.kind != "unused"]
