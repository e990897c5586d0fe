"""A run's source.json: where its data was, and how it was read."""

import json
from collections.abc import Mapping, Sequence
from hashlib import file_digest
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from neurolcs.data.options import ReadOptions
from neurolcs.runs.folder import SOURCE_FILE

#: The options that say how a file was saved. Another file may have been saved otherwise.
FORMAT_OPTIONS = ("separator", "decimal", "encoding", "sheet", "header_row")
#: The options that say which of a file's rows to read.
ROW_OPTIONS = ("first_row", "last_row")
#: The options that choose the features and their kinds, which only a fit does.
CHOOSING_OPTIONS = ("keep", "kind", "numbers_only")
#: The options whose outcome the model's columns remember. All others describe the data itself.
COLUMN_OPTIONS = (*CHOOSING_OPTIONS, "date_order", "first_index")

_ENTRY_TYPES: dict[str, Any] = {
    "path": str,
    "label": str | None,
    "ignore": list[str],
    "options": dict,
    "file_digest": str | None,
    "grid": list[str],
    "actions": list[str],
    "food_blocks": bool,
}


def table_source(
    path: Path, label: str | None, ignore: list[str], options: dict[str, Any]
) -> dict[str, Any]:
    """The record of a table that was read from `path` with these arguments."""
    source = {"path": str(path.resolve()), "label": label, "ignore": ignore, "options": options}
    if options.keys() & {*FORMAT_OPTIONS, *ROW_OPTIONS}:
        return source | {"file_digest": _digest(path)}
    return source


def is_file_of_fit(source: dict[str, Any], path: Path) -> bool:
    """Whether `path` holds the very bytes that the fit read, wherever it now is."""
    if "file_digest" not in source:  # release 0.1.0 recorded only the path
        return source.get("path") == str(path.resolve())
    return source["file_digest"] is not None and source["file_digest"] == _digest(path)


def read_source(folder: Path) -> dict[str, Any]:
    """The record in a run folder, or {} if it has none. A damaged one raises a ValueError."""
    path = folder / SOURCE_FILE
    try:
        source = json.loads(path.read_bytes())
        _check(source)
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error}): mend it, or delete it") from None
    return source


def _digest(path: Path) -> str | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _check(source: Any) -> None:
    if not isinstance(source, dict):
        raise ValueError("it is not a JSON object")
    _check_types(source, _ENTRY_TYPES)
    options, option_types = source.get("options", {}), get_type_hints(ReadOptions)
    if unknown := sorted(options.keys() - option_types.keys()):
        raise ValueError(f"there is no option {unknown[0]!r:.60}")
    _check_types(options, option_types)
    ReadOptions(**options)  # which checks their values


def _check_types(entries: dict[str, Any], types: dict[str, Any]) -> None:
    for name, value in entries.items():
        if name in types and not _has_type(value, types[name]):
            raise ValueError(f"{name} can't be {value!r:.60}")


def _has_type(value: Any, annotation: Any) -> bool:
    """Whether a value from JSON, where every sequence is a list, fits a type annotation."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_has_type(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, tuple, Sequence):
        return type(value) is list and all(_has_type(item, parts[0]) for item in value)
    if origin in (dict, Mapping):
        return type(value) is dict and all(_has_type(item, parts[1]) for item in value.values())
    return type(value) is annotation
