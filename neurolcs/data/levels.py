"""The levels of categories and flags, and how a value is found among them in any spelling."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from neurolcs.data import names
from neurolcs.data.numerals import MISSING

Level: TypeAlias = str | int | float | bool

MAX_LEVELS = 10_000  # past this the commonest are kept, which bounds the size of a model file
UNSEEN = -1
FLAG_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
_TRUTHS = {word: truth for pair in (*FLAG_WORDS, ("0", "1")) for truth, word in enumerate(pair)}
_GAPS = frozenset(MISSING)
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_REGION_CODE = re.compile("[A-Z]{2,5}")


def as_level(value: Any) -> Level:
    """A value as JSON can hold it. Anything but text, a flag or a finite number becomes text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):
        value = float(value)
    is_plain = type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return value if is_plain else str(value)


def key(value: Level) -> str:
    """What the spellings of one level share: 3, 3.0 and " 3" all give "3"."""
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    return whole[1] if "." in text and (whole := _WHOLE.fullmatch(text)) else text


def _loose(text: str) -> Decimal | str:
    """What is left of a key once a reader has taken "007" for 7, or "TRUE" for True."""
    return Decimal(text) if _NUMBER.fullmatch(text) else names.folded(text)


class LevelFinder:
    """Finds a value's level: the one with its key, or else the only one that is loosely like it."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._exact = {key(level): place for place, level in enumerate(levels)}

    @cached_property
    def _loose(self) -> dict[Decimal | str, int]:
        places: dict[Decimal | str, int] = {}
        for text, place in self._exact.items():
            places[_loose(text)] = UNSEEN if _loose(text) in places else place
        return places

    def place(self, value: Level) -> float:
        """The level's place, NaN if `value` spells a gap, or else `UNSEEN`."""
        if (text := key(value)) in self._exact:
            return self._exact[text]
        if text.lower() in _GAPS and text.lower() != "none":
            return math.nan
        return self._loose.get(_loose(text), math.nan if text.lower() in _GAPS else UNSEEN)

    def truth(self, value: Level) -> float:
        """As `place`, for a flag: any of the usual words for true and false will do."""
        place = self.place(value)
        return _TRUTHS.get(key(value).lower(), UNSEEN) if place == UNSEEN else place


def gaps_among(keys: Collection[str]) -> set[str]:
    """Which of a category's keys stand for a missing value.

    A few that do so among numbers are answers here: "None" beside "Mild", "-" beside "+", and
    "NA" beside "EU".
    """
    gaps = {text for text in keys if text.lower() in _GAPS}
    others = [text for text in keys if text not in gaps]
    if others:
        gaps -= {"None", "none", "NONE"}
    if "+" in others:
        gaps -= {"-", "--"}
    if others and all(map(_REGION_CODE.fullmatch, others)):
        gaps -= {"NA"}
    return gaps


def find_levels(values: Sequence[Level], counts: Iterable[int], in_order: bool) -> list[Level]:
    """Each level's commonest spelling. Unless `values` are `in_order`, the levels are sorted."""
    totals: dict[str, int] = {}
    spellings: dict[str, tuple[int, str, Level]] = {}
    for value, count in zip(values, counts, strict=True):
        text = key(value)
        totals[text] = totals.get(text, 0) + count
        if text not in spellings or (-count, repr(value)) < spellings[text][:2]:
            spellings[text] = (-count, repr(value), value)
    gaps = gaps_among(totals)
    keys = [text for text in totals if text not in gaps]
    if not in_order:
        keys.sort(key=lambda text: (float(text) if _NUMBER.fullmatch(text) else math.inf, text))
    commonest = set(sorted(keys, key=lambda text: -totals[text])[:MAX_LEVELS])
    return [spellings[text][2] for text in keys if text in commonest]


def flag_levels(levels: Sequence[Level]) -> tuple[Level, Level] | None:
    """A flag's false and true values, or None if `levels` aren't a flag's."""
    words = {key(level).lower(): level for level in levels if key(level).lower() not in _GAPS}
    for pair in FLAG_WORDS:
        # A lone "N" or "F" could as well be north or female.
        if words and words.keys() <= set(pair) and (len(words) == 2 or len(pair[0]) > 1):
            seen = next(iter(words.values()))
            if isinstance(seen, bool):
                return False, True
            text = key(seen)
            case = str.upper if text.isupper() else str.title if text.istitle() else str.lower
            return words.get(pair[0], case(pair[0])), words.get(pair[1], case(pair[1]))
    return None
