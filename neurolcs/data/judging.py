"""Deciding what a column is, by its values and its name. Files and frames both come through here.

docs/files.md gives these rules in words.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data import amounts, dates, levels, names
from neurolcs.data.cells import Source, Typed
from neurolcs.data.columns import Column, Kind
from neurolcs.data.numerals import (
    ANY_NUMBER,
    INFINITY,
    SHORTEST_COUNTER,
    Mask,
    for_alphabet,
    has_leading_zeros,
    is_counter,
    matches,
)

# What the user said of a column: its kind, that it is a feature of some kind, or nothing.
Wish: TypeAlias = Kind | Literal["keep"] | None

COUNTER, EMPTY, ROW_IDS = "counts the rows", "empty", "row ids"
PEEK = 64  # the first cells of most numeric columns already show that they are no ids
_NEARLY_ALL = 0.9  # different values for each cell, past which no level can be learnt
_ID_SHARE = 0.5  # the same, for a column whose name already says that it holds ids
_PHRASE_SHARE = 1 / 3  # the same, for phrases, addresses and UUIDs
_FEWEST_PHRASES, _FEWEST_SENTENCES = 100, 10  # fewer may be the answers to a question
_FEWEST_SHUFFLED = 30  # so many measurements don't fill half their range with no repeat
_FEW_WORDS = 3  # up to this many different words among numbers may be slips
_FEW_CODES = 25  # up to this many different numbers may be codes, like the words beside them
_SLIP_SHARE = 0.05  # the share of cells below which any words among numbers may be slips
_YEARS = (1500, 2200)

_THINGS = (
    "account|case|client|cust|customer|device|employee|invoice|item|member|movie|order|patient|"
    "person|product|record|row|sample|serial|session|shop|site|store|student|subject|ticket|user"
)
# These are matched against a name's words, in lower case and parted by spaces.
_ID_NAME = re.compile(rf"(.* )?(id|uuid|guid|({_THINGS}) ?(id|no|nr|number|code|key))|id .*")
_WORDS_IN_ID = "acid|aid|bid|brid|fluid|grid|humid|lid|lipid|mid|oid|pid|quid|vid"
_SERIAL_NAME = re.compile(
    rf"#|index|idx|(obs|row|record|serial|sample|case|patient|subject|user)( ?(num|names?|index))?"
    rf"|(.* )?(no|nr|key|number)|(?!.*({_WORDS_IN_ID})$).*id"
)
_POSTCODE_NAME = re.compile(r"(.* )?(zip|plz|fips|(zip|post|postal) ?code)")
_DATE_NAME = re.compile(r"(.* )?(\w*date|datum|datetime|day|dob|dt|timestamp)( .*)?|.* (at|on)")
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
# With --numbers-only these are matched against the name as it is, and settle the matter alone.
_PLAIN_ID_NAME = re.compile(r"(.*[\W_])?(?i:id|uuid)|.*[a-z0-9](Id|ID)|(?i:id)[\W_].*")
_PLAIN_DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp)|date[\W_].*")
_PLAIN_SERIAL_NAME = re.compile(
    r"(?i)#|index|idx|key|no\.?|nr\.?|(row|obs|record|serial|sample|case|patient|subject|user)"
    r"([\W_]?(id|no\.?|nr|num|number|names?|index))?"
)

_WORD = r"\pL{2,}\S*"
_LETTERED_CODE = r"\pL.*[0-9].*"  # PC 17609
_SHORT_CODE = r"\pL( \pL)*|[0-9]+(\+|(?-i:[A-Z]+)|more)|more|[0-9]+([- ./][0-9]+)+( \pL)?"
_FRACTION = r"[-+−]?(0?[.,][0-9]+|[0-9][.,]?[0-9]*e-[0-9]+|1([.,]0*)?)"  # from -1 to 1
_ADDRESS = r"\S+@\S+\.\S+|https?://\S+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}"


def unused(name: str, reason: str) -> Typed:
    """A column that is set aside."""
    return Typed(Column(name, "unused", reason=reason), np.empty(0))


def judge(source: Source, title: str, wish: Wish = None) -> Typed:
    """Find a column's kind and read it so. `title` is its name as the table has it."""
    if wish is None and source.declared is not None and (why := _why_no_category(source, title)):
        return unused(source.name, why)
    if wish == "category" or (wish in (None, "keep") and source.declared is not None):
        return _as_category(source, or_flag=wish != "category")
    if wish == "flag":
        return _as_flag(source)
    if wish == "date" or (source.is_date and wish != "number"):
        return _as_date(source) if wish or _has_values(source) else unused(source.name, EMPTY)
    if source.is_duration:
        return source.read_as(Column(source.name, "number", form="duration"))
    if wish is None and not (source.is_text or source.is_number):
        return unused(source.name, "not numbers, text or dates")
    if not source.is_text or not source.has_words:
        return _judge_numbers(source, title, wish)
    if (number := _number_among_words(source)) or wish == "number":
        return source.read_as(number or Column(source.name, "number"))
    if _are_dates(source):
        return _as_date(source)
    if wish is None and (reason := _why_no_category(source, title)):
        return unused(source.name, reason)
    return _as_category(source, or_flag=True)


def judge_numbers_only(source: Source, title: str, wish: Wish = None) -> Typed:
    """As `judge`, but only plain numbers are features, and a name is enough to make an id."""
    number = Column(source.name, "number")
    if wish is not None:
        return source.read_as(number) if wish == "keep" else judge(source, title, wish)
    if not source.is_text and not source.is_number:
        is_time = pa.types.is_temporal(source.cells.type)
        return unused(source.name, "dates or times" if is_time else "not numbers")
    values, words = source.numbers
    if words.any() and _number_among_words(source) != number:
        example = source.cells[int(words.argmax())].as_py().strip()
        return unused(source.name, f"text such as {names.shown(example)}")
    known = values[~np.isnan(values)]
    reason = ""
    if not len(known) and not words.any():
        reason = EMPTY
    elif _PLAIN_DATE_NAME.fullmatch(title):
        reason = "named as a date"
    elif not _are_whole(known):
        pass
    elif _PLAIN_ID_NAME.fullmatch(title):
        reason = "named as an id"
    elif _NO_NAME.fullmatch(title) or (_PLAIN_SERIAL_NAME.fullmatch(title) and _differ(known)):
        reason = ROW_IDS
    elif has_leading_zeros(source.cells):
        reason = "codes with leading zeros"
    elif is_counter(known):
        reason = COUNTER
    return unused(source.name, reason) if reason else source.read_as(number)


def are_plainly_measures(titles: list[str], head: NDArray[np.float64]) -> Mask:
    """Which numeric columns `judge` is sure to take for numbers, going by their first rows.

    A wide frame is judged at once this way, and a mapped one without being read.
    """
    fractions = have_fractions(head)
    if fractions.all():
        return fractions
    repeats = (np.diff(np.sort(head, axis=0), axis=0) == 0).any(0)
    for j in np.flatnonzero(repeats & ~fractions):
        repeats[j] = not _is_telling(titles[j])
    return fractions | repeats


def have_fractions(head: NDArray[np.float64]) -> Mask:
    """Which columns hold a number that isn't whole."""
    return (np.isfinite(head) & (head != np.floor(head))).any(0)


def _is_telling(title: str) -> bool:
    """Whether a name can make something else of whole numbers that repeat."""
    words = _words(title)
    named = any(name.fullmatch(words) for name in (_ID_NAME, _POSTCODE_NAME, _DATE_NAME))
    return named or bool(_NO_NAME.fullmatch(title))


def _words(title: str) -> str:
    parted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", title)
    return " ".join(re.findall(r"[^\W_]+|#", parted)).lower()


def _has_values(source: Source) -> bool:
    return source.cells.null_count < len(source.cells)


def _are_whole(known: NDArray[np.float64]) -> bool:
    return all((part == np.floor(part)).all() for part in (known[:PEEK], known))


def _differ(known: NDArray[np.float64]) -> bool:
    return all(len(pd.unique(part)) == len(part) for part in (known[:PEEK], known))


def _judge_numbers(source: Source, title: str, wish: Wish) -> Typed:
    """Judge a column in which every cell is a number, true, false or missing."""
    number = source.read_as(Column(source.name, "number"))
    if wish == "number" or have_fractions(number.values[:PEEK]):
        return number
    gaps = np.isnan(number.values)
    known = number.values[~gaps] if gaps.any() else number.values
    if not len(known):
        return number if wish else unused(source.name, EMPTY)
    first = source.cells[int(gaps.argmin())].as_py()
    if str(first).strip().lower() in levels.FLAG_WORDS[0]:
        return _as_flag(source)
    if wish or not _are_whole(known) or np.isinf(known).any():
        return number
    words = _words(title)
    if _DATE_NAME.fullmatch(words) and _are_compact_dates(source, known):
        return _as_date(source)
    if _NO_NAME.fullmatch(title):
        return unused(source.name, ROW_IDS)
    is_id = bool(_ID_NAME.fullmatch(words))
    says_yes_or_no = is_id and known.min() >= 0 and known.max() <= 1 and words != "id"
    if (
        (is_id and not says_yes_or_no)
        or _POSTCODE_NAME.fullmatch(words)
        or has_leading_zeros(source.cells)
    ):
        if _share_different(source) <= (_ID_SHARE if is_id else _NEARLY_ALL):
            return _as_category(source, or_flag=False)
        return unused(source.name, "named as an id" if is_id else "codes that hardly repeat")
    if not _differ(known):
        return number
    if _SERIAL_NAME.fullmatch(words):
        return unused(source.name, ROW_IDS)
    if is_counter(known):
        return unused(source.name, COUNTER)
    are_years = _YEARS[0] <= known.min() and known.max() <= _YEARS[1]
    is_dense = len(known) >= _FEWEST_SHUFFLED and np.ptp(known) < 2 * len(known)
    return unused(source.name, ROW_IDS) if is_dense and not are_years else number


def _are_compact_dates(source: Source, known: NDArray[np.float64]) -> bool:
    if known.min() < _YEARS[0] * 10**4 or known.max() > 9999_12_31:
        return False
    days = source.as_dates(Column(source.name, "date"), bare=True).days
    return bool(np.isfinite(days[source.present]).all())


def _share_different(source: Source) -> float:
    return float(source.present.sum() / max(source.counts[source.present].sum(), 1))


def _number_among_words(source: Source) -> Column | None:
    """The column of numbers that text holds, whether or not it has slips. None if it is text."""
    texts, counts, present = source.texts, source.counts, source.present
    numbers = present & matches(texts, f"{ANY_NUMBER}|{INFINITY}")
    column = Column(source.name, "number")
    written = present & amounts.are_amounts(texts)
    durations = present & matches(texts, amounts.DURATION, hint=":|day")
    if written.any():
        found = amounts.symbols(texts.filter(pa.array(written)))
        totals = pd.Series(counts[written]).groupby(found).sum()
        symbol = str(totals.drop("", errors="ignore").idxmax()) if any(totals.index) else ""
        if symbol != "%":
            column = replace(column, form="money", currency=symbol)
        elif _lack_only_the_sign(source, numbers, totals["%"]):
            column = replace(column, form="percent")
        numbers = numbers | written
    elif counts[durations].sum() > counts[numbers].sum():
        column, numbers = replace(column, form="duration"), durations
    words = present & ~numbers
    if not words.any() or (
        numbers.any()
        and _are_slips(source, numbers, words)
        and not _are_codes(source, numbers, words)
    ):
        return column
    return None


def _lack_only_the_sign(source: Source, numbers: Mask, n_percentages: int) -> bool:
    """Whether the plain `numbers` among percentages are on their scale.

    They may not be if they are the majority, or if all could be fractions, as 0.12 is for 12%.
    """
    numbers = numbers & ~matches(source.texts, r"0+([.,]0*)?")
    could_be_fractions = matches(source.texts, _FRACTION)
    are_fractions = numbers.any() and could_be_fractions[numbers].all()
    return bool(source.counts[numbers].sum() <= n_percentages and not are_fractions)


def _are_slips(source: Source, good: Mask, words: Mask) -> bool:
    """Whether `words` are exceptions in a column of `good` values, rather than its nature."""
    n_good, n_words = source.counts[good].sum(), source.counts[words].sum()
    kinds_of_word = (words & ~matches(source.texts, "[<>≤≥].*")).sum()  # limits are all one kind
    if n_good >= n_words:
        return bool(kinds_of_word <= _FEW_WORDS or n_words <= _SLIP_SHARE * n_good)
    return bool(kinds_of_word <= _FEW_WORDS and good.sum() > words.sum())


def _are_codes(source: Source, numbers: Mask, words: Mask) -> bool:
    """Whether the numbers are codes as the words are: tickets, decks, 1, 2 and 3+."""
    texts, counts = source.texts, source.counts
    lettered = words & matches(texts, _LETTERED_CODE)
    coded = lettered | (words & matches(texts, _SHORT_CODE))
    if 2 * coded.sum() <= words.sum():
        return False
    if coded.sum() > _FEW_WORDS:
        return True
    if not matches(texts, r"[0-9]+(\.0)?")[numbers].all():
        return bool(numbers.sum() <= _FEW_CODES and counts[words].min() > _FEW_WORDS)
    if lettered.any():
        return bool(counts[words].sum() > _SLIP_SHARE * counts[numbers].sum())
    return bool(numbers.sum() <= _FEW_CODES and counts[words].sum() > words.sum())


def _are_dates(source: Source) -> bool:
    if not dates.look_like_dates(source.texts).any():
        return False
    found = np.isfinite(source.as_dates(Column(source.name, "date"), bare=False).days)
    words = source.present & ~found
    are_seasons = matches(source.texts, "[0-9]{4}[-/][0-9]{2}")[words].any()  # 2012-13
    return bool(found.any() and not are_seasons and _are_slips(source, found, words))


def _why_no_category(source: Source, title: str) -> str:
    """Why text is ids or free text, or "" if it has levels that can be learnt."""
    share, words = _share_different(source), _words(title)
    if share > _ID_SHARE and _ID_NAME.fullmatch(words):
        return "named as an id"
    if share == 1 and (
        _NO_NAME.fullmatch(title) or _SERIAL_NAME.fullmatch(words) or words == "name"
    ):
        return ROW_IDS
    if share <= _PHRASE_SHARE or source.present.sum() < SHORTEST_COUNTER:
        return ""
    texts = source.texts.filter(pa.array(source.present))
    length = np.median(pc.count_substring_regex(texts, for_alphabet(texts, _WORD)))
    if share > _NEARLY_ALL:
        return "free text" if length >= 2 else ROW_IDS
    if len(texts) >= (_FEWEST_SENTENCES if length >= 5 else _FEWEST_PHRASES) and length >= 2:
        return "free text"
    is_address = len(texts) >= _FEWEST_SENTENCES and matches(texts, _ADDRESS).mean() > _ID_SHARE
    return ROW_IDS if is_address else ""


def _levels(source: Source) -> list[levels.Level]:
    found = levels.find_levels(source.different, source.counts, source.declared is not None)
    if source.spelling.in_memory or not source.is_text or source.declared is not None:
        return found
    # A text file has no types, so its levels take the one that loses nothing.
    readers: dict[str, Callable[[str], levels.Level]] = {
        r"0|-?[1-9][0-9]{0,17}": int,
        "(?i)true|false": lambda text: text.lower() == "true",
    }
    keys = [levels.key(level) for level in found]
    for pattern, read in readers.items():
        if all(re.fullmatch(pattern, text) for text in keys):
            return list(dict.fromkeys(map(read, keys)))
    return found


def _as_category(source: Source, or_flag: bool) -> Typed:
    found = _levels(source)
    if not found:
        return unused(source.name, EMPTY)
    declared = source.declared
    if or_flag and (pair := levels.flag_levels(found)):
        return source.read_as(Column(source.name, "flag", pair, categorical=declared is not None))
    column = Column(source.name, "category", tuple(found))
    if declared is not None:
        column = replace(column, categorical=True, ordered=declared.type.ordered)
    return source.read_as(column)


def _as_flag(source: Source) -> Typed:
    found = _levels(source)
    pair = levels.flag_levels(found) or ((0, 1) if set(found) <= {0, 1} else tuple(found))
    if len(pair) != 2:
        raise ValueError(
            f"column {names.shown(source.name)} can't be a flag, since it has "
            f"{names.counted(len(found), 'different value')}: make it a category"
        )
    categorical = source.declared is not None
    return source.read_as(Column(source.name, "flag", pair, categorical=categorical))


def _as_date(source: Source) -> Typed:
    column, days = source.read_as(Column(source.name, "date"))
    return Typed(replace(column, resolution=dates.find_resolution(days, column.zone)), days)
