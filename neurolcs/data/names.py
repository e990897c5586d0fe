"""Column names: making them unique, looking them up, and quoting them in messages."""

import difflib
import shlex
import unicodedata
from collections.abc import Iterable, Sequence


def generated(count: int) -> list[str]:
    """The names of columns that have none: x0, x1, ... by position in the file."""
    return [f"x{j}" for j in range(count)]


def unique(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Add .1, .2, ... to each name that is `taken` or that came earlier."""
    seen = set(taken)
    if len(seen.union(names)) == len(seen) + len(names):
        return list(names)
    reserved = seen | set(names)
    repeats: dict[str, int] = {}
    result = []
    for original in names:
        name = original
        while name in (seen if name == original else reserved):
            repeats[original] = repeats.get(original, 0) + 1
            name = f"{original}.{repeats[original]}"
        seen.add(name)
        reserved.add(name)
        result.append(name)
    return result


def folded(name: str) -> str:
    """A name without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: its exact match, or else its only loose one."""
    if not wanted or wanted == names:
        return list(range(len(wanted)))
    exact = {name: j for j, name in enumerate(names)}
    loose: dict[str, int | None] = {}
    for name in exact.keys() - set(wanted):
        loose[folded(name)] = None if folded(name) in loose else exact[name]
    return [exact[name] if name in exact else loose.pop(folded(name), None) for name in wanted]


def require(flag: str, wanted: Sequence[str], names: Sequence[str], table: str = "it") -> list[int]:
    """The positions of the columns that an option names, all of which must exist."""
    positions = locate(wanted, names)
    for name, position in zip(wanted, positions, strict=True):
        if position is None:
            close = difflib.get_close_matches(name, names, n=1) if len(names) > 8 else []
            hint = f"the closest is {shown(close[0])}" if close else f"it has {listed(names, 8)}"
            raise ValueError(f"{table} has no column {shown(name)} for {flag}: {hint}")
    return [position for position in positions if position is not None]


def shown(text: str) -> str:
    """A name or a cell in quotes, on one line and cut short."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


def argument(text: str) -> str:
    """A name or a cell as it would be typed after an option."""
    return shlex.quote(text) if text.isprintable() and len(text) <= 40 else shown(text)


def counted(count: int, noun: str) -> str:
    """A count with its noun: 1 row, 2,000 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
