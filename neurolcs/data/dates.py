"""How dates are written, their reading as days since 1970, and the way back."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data.numerals import Cells, Mask, matches

RESOLUTIONS = ("Y", "M", "D", "h", "m", "s", "ms", "us")  # as NumPy names them
ORDERS = ("dmy", "mdy", "ymd")
_CALENDAR = RESOLUTIONS[:3]  # these are whole on the wall clock, and the others in UTC
_MICROSECONDS = 86_400 * 10**6  # in a day
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999

# The patterns below are matched against a cell's shape, in which every digit is a 0.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}"
_NUMBERED = r"00?/00?/00(?:00)?|00?-00?-0000|00?\.00?\.0000|00-00-00|00\.00\.00"
_DAYS = {
    r"0000-00?-00?|0000/00?/00?|0000\.00\.00": "ymd",
    "0000[-/]00": "ym",
    "00/0000": "my",
    rf"00?\.?[-/ ]?{_MONTH}[-/ .,]{{0,2}}00(?:00)?": "dmy",
    rf"{_MONTH}\.?[-/ ]00?,?[-/ ]0000": "mdy",
    rf"{_MONTH}[-/ ]0000": "my",
    rf"0000[-/ ]{_MONTH}[-/ ]00?": "ymd",
    rf"0000[-/ ]{_MONTH}": "ym",
}
_BARE = {"00000000": "%Y%m%d", "000000": "%Y%m", "0000": "%Y"}
_SHAPE = re.compile(
    rf"(?:(?P<weekday>{_WEEKDAY})(?P<comma>,? ))?(?P<day>{'|'.join([_NUMBERED, *_DAYS])})"
    r"(?:(?P<gap>T|,? +)00?:00(?P<seconds>:00(?P<fraction>\.0+)?)?(?P<half> ?[AP]M)?"
    r"(?P<zone> ?(?:Z|UTC|GMT|[-+]00(?::?00)?))?)?",
    re.IGNORECASE,
)
DATE = re.sub(r"(?<!\{)0", "[0-9]", _SHAPE.pattern)  # the same, for the cells themselves
_SIGN_OF_DATE = f"^(?:[0-9]|{_MONTH}|{_WEEKDAY}).*[0-9][0-9]"


class Dates(NamedTuple):
    """Cells as days since 1970, NaN where they are no date, and how they were written.

    `unsettled` is the first cell that is another date in another order of day and month, if
    nothing told which is meant.
    """

    days: NDArray[np.float64]
    format: str = ""
    order: str = ""
    zone: str = ""
    unsettled: int | None = None


def look_like_dates(cells: Cells) -> Mask:
    """Which trimmed cells have the shape of a date."""
    return matches(cells, DATE, hint=_SIGN_OF_DATE)


def from_text(cells: Cells, order: str = "", zone: str = "", bare: bool = False) -> Dates:
    """Read trimmed text. Times without an offset are in `zone`. `bare` allows 20240131."""
    shapes = pc.replace_substring_regex(cells, "[0-9]", "0")
    shapes = pc.if_else(matches(cells, DATE + "|[0-9]{4,8}" * bare), shapes, "")
    codes, different = pd.factorize(np.asarray(shapes, dtype=object))
    texts = np.asarray(cells, dtype=object)

    def read(order: str) -> Dates:
        formats = np.array([_format(shape, order) for shape in different], dtype=object)
        days, commonest, most = np.full(len(texts), np.nan), "", 0
        for format in sorted(set(formats) - {""}):
            rows = (formats == format)[codes]
            days[rows] = _parse(texts[rows], format, zone)
            if (count := int(rows.sum())) > most:
                commonest, most = format, count
        found = "UTC" if "%z" in commonest.lower() else ""
        if all("%z" in format for format in set(formats) - {""}) and found:
            found = _offset(texts[(formats != "")[codes]])
        return Dates(days, commonest, order, zone or found)

    numbered = [shape for shape in different if re.search(f"(?<!0)(?:{_NUMBERED})(?!0)", shape)]
    if order or not numbered:
        return read(order)
    orders = ORDERS if all(shape.startswith("00-00-00") for shape in numbered) else ORDERS[:2]
    readings = [read(order) for order in orders]
    counts = [int(np.isfinite(reading.days).sum()) for reading in readings]
    best, *rivals = [r for r, count in zip(readings, counts, strict=True) if count == max(counts)]
    if not rivals or "%d.%m." in best.format:  # nobody puts the month first between points
        return best
    differs = np.isfinite(best.days) & np.any([r.days != best.days for r in rivals], axis=0)
    return best._replace(order="", unsettled=int(differs.argmax()) if differs.any() else None)


def _format(shape: str, order: str) -> str:
    """The `strptime` format of the cells of one shape, or "" if they are no dates."""
    if not (parts := _SHAPE.fullmatch(shape)):
        return _BARE.get(shape, "")
    known = (fields for day, fields in _DAYS.items() if re.fullmatch(day, parts["day"], re.I))
    fields = iter(next(known, order))

    def code(token: re.Match[str]) -> str:
        if (field := next(fields)) == "y":
            return "%Y" if len(token[0]) == 4 else "%y"
        return f"%{field}" if token[0].isdigit() else "%b" if len(token[0]) == 3 else "%B"

    format = re.sub("0+|[A-Za-z]+", code, parts["day"])
    if parts["weekday"]:
        format = ("%a" if len(parts["weekday"]) == 3 else "%A") + parts["comma"] + format
    if parts["gap"]:
        format += parts["gap"] + ("%I:%M" if parts["half"] else "%H:%M")
        format += ":%S" * bool(parts["seconds"]) + ".%f" * bool(parts["fraction"])
        format += re.sub(r"\S+", "%p", parts["half"] or "")
        named = (parts["zone"] or "").strip().upper() in ("UTC", "GMT")
        format += re.sub(r"\S+", "%Z" if named else "%z", parts["zone"] or "")
    return format


def _parse(texts: NDArray[np.object_], format: str, zone: str) -> NDArray[np.float64]:
    aware = "%z" in format.lower()
    return _days(
        pd.to_datetime(texts, format=format, errors="coerce", utc=aware, cache=False), zone
    )


def _offset(texts: NDArray[np.object_]) -> str:
    """The offset from UTC that all of `texts` have, such as +01:00, or else UTC."""
    tails = {text[-len("+01:00") :] for text in texts}
    ends = {re.sub(r".*(?=[-+Zz])|:", "", tail).ljust(5, "0") for tail in tails}
    end = ends.pop()
    return "UTC" if ends or end[1:] == "0000" else f"{end[:3]}:{end[3:]}"


def from_stamps(cells: Cells, zone: str = "") -> Dates:
    """Read a column of Arrow's dates or timestamps. Those without a zone are in `zone`."""
    own_zone = getattr(cells.type, "tz", None) or ""
    stamps = pd.DatetimeIndex(np.asarray(cells.cast(pa.timestamp("us", own_zone), safe=False)))
    return Dates(_days(stamps, "" if own_zone else zone), zone=zone or own_zone)


def _days(stamps: pd.DatetimeIndex, zone: str) -> NDArray[np.float64]:
    if zone and stamps.tz is None:
        stamps = _localized(stamps, zone)
    return np.where(stamps.isna(), np.nan, stamps.as_unit("us").asi8 / _MICROSECONDS)


def _localized(stamps: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    return stamps.tz_localize(zone, np.ones(len(stamps), bool), nonexistent="shift_forward")


def to_stamps(days: NDArray[np.float64], zone: str, resolution: str) -> pd.DatetimeIndex:
    """Days since 1970 as the nearest times of that `resolution`, NaT for NaN."""
    days = np.clip(np.asarray(days, np.float64), _FIRST_DAY, _LAST_DAY)
    times = np.round(days * _MICROSECONDS).astype("datetime64[us]")
    on_the_wall = bool(zone) and resolution in _CALENDAR
    if on_the_wall:
        times = pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    floor = times.astype(f"datetime64[{resolution or 'us'}]")
    below, above = floor.astype(times.dtype), (floor + 1).astype(times.dtype)
    stamps = pd.DatetimeIndex(np.where(above - times < times - below, above, below))
    if on_the_wall:
        return _localized(stamps, zone)
    return stamps.tz_localize("UTC").tz_convert(zone) if zone else stamps


def find_resolution(days: NDArray[np.float64], zone: str) -> str:
    """The largest of `RESOLUTIONS` to which `days` can be rounded without a change."""
    known = pd.unique(days[np.isfinite(days)])
    for resolution in RESOLUTIONS[:-1]:
        if all(
            np.array_equal(_days(to_stamps(d, zone, resolution), ""), d)
            for d in (known[:100], known)
        ):
            return resolution
    return RESOLUTIONS[-1]
