"""Using a finished run's autoencoder on a file."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from neurolcs.data.formats.arrays import long_sides
from neurolcs.data.tables import ReadOptions, Table, read_table
from neurolcs.estimators.loading import MODEL_FILE, load
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.runs.folder import CHECKPOINT_FILE, finish_replacing
from neurolcs.runs.reading import folder_of
from neurolcs.runs.reduction import table_digest
from neurolcs.runs.source import (
    CHOOSING_OPTIONS,
    COLUMN_OPTIONS,
    FORMAT_OPTIONS,
    ROW_OPTIONS,
    is_file_of_fit,
    read_source,
)

Options = dict[str, Any]  #: some of the fields of `ReadOptions`

_UNAMBIGUOUS_FORMATS = (".npy", ".parquet", ".pq")
_OTHER_MARK = {".": ",", ",": "."}


def open_autoencoder(run: Path, device: str | None = None) -> tuple[YCSAE, dict[str, Any]]:
    """The YCSAE in a run folder or model file, and how its table was read, if that is known."""
    if folder := folder_of(run):
        finish_replacing(folder)
    if run.is_dir() and not (run / MODEL_FILE).exists():
        if (run / CHECKPOINT_FILE).exists():
            raise ValueError(f"the run in {run} has not finished: fit it again with --resume")
        raise ValueError(f"{run} is not a run folder: it has no {MODEL_FILE}")
    model = load(run, device)
    if not isinstance(model, YCSAE):
        raise ValueError(
            f"{run} holds a {type(model).__name__}, and this needs a YCSAE: "
            "to predict, open it in Python with neurolcs.load"
        )
    return model, read_source(folder) if folder else {}


def read_for(
    model: YCSAE, source: dict[str, Any], path: Path, ignore: list[str], options: ReadOptions
) -> Table:
    """The model's columns in the file `path`: by name if it has names, else by position."""
    label, ignored = source.get("label"), [*source.get("ignore", ()), *ignore]
    table = read_table(path, label=label, ignore=ignored, features=model.columns_, options=options)
    check_images(model, table, path)
    return table


def check_images(model: YCSAE, table: Table, path: Path) -> None:
    """Refuse images whose axes are in another order than the fit's, and warn of another shape.

    They have as many values as the model takes, so their codes would be wrong without a sign.
    """
    if not (image := model.image_shape_):
        return
    fitted = (image.channels, *image[:2]) if image.channels_first else image[:3]
    given, expected = long_sides(table.image_shape or ()), long_sides(fitted)
    if len(given) > 1 and given != expected:
        message = f"{path}: its images are {sized(given)}, and the fit's were {sized(expected)}"
        if sorted(given) == sorted(expected):
            raise ValueError(f"{message}: put their axes in the same order")
        warnings.warn(message, stacklevel=2)


def sized(sides: Sequence[int]) -> str:
    """As in "32x32x3", the way --image-shape is typed."""
    return "x".join(map(str, sides))


def options_for(
    model: YCSAE, source: dict[str, Any], path: Path, ignore: list[str], given: Options
) -> Options:
    """The options to read `path` with: those `given`, and those of the fit's that apply to it.

    All of the fit's apply to the file that it read. Those that describe the data, such as
    `missing`, apply to any file. Those that say how a file was saved are tried on another, and
    kept if it reads with them.
    """
    recorded = source.get("options", {})
    if idle := {n: v for n, v in given.items() if n in CHOOSING_OPTIONS and v != recorded.get(n)}:
        message = f"{spelled(idle)} changes nothing here: the fit chose the columns and their kinds"
        warnings.warn(message, stacklevel=2)
    unset = {name: v for name, v in recorded.items() if name not in (*given, *COLUMN_OPTIONS)}
    of_file = {name: unset[name] for name in (*FORMAT_OPTIONS, *ROW_OPTIONS) if name in unset}
    certain = {name: value for name, value in unset.items() if name not in of_file} | given
    if not of_file or path.suffix.lower() in _UNAMBIGUOUS_FORMATS:
        return certain
    same_sheet = given.get("sheet", recorded.get("sheet")) == recorded.get("sheet")
    if same_sheet and is_file_of_fit(source, path):
        return of_file | certain
    of_format = {name: value for name, value in of_file.items() if name in FORMAT_OPTIONS}
    if path.is_fifo():  # it can be read only once, so nothing can be tried
        return of_format | certain

    def read(options: Options) -> Table:
        return read_for(model, source, path, ignore, ReadOptions(**options, **certain))

    options, table = _first_that_reads(read, of_format, of_file.get("first_row"))
    if "decimal" in options:
        options = _with_likelier_mark(read, options, table, model)
    return options | certain


def spelled(options: Options) -> str:
    """Options as they would be typed on the command line."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            words.append(flag if item is True else f"{flag} {item!r}")
    return " ".join(words)


def _first_that_reads(
    read: Callable[[Options], Table], of_format: Options, first_row: int | None
) -> tuple[Options, Table]:
    errors = []
    for options in _candidates(of_format):
        try:
            return options, read(options)
        except ValueError as error:
            errors.append((options, str(error)))
        # The fit's first row would drop rows of data, unless this file too has a row of units.
        if first_row and f"--first-row {first_row}," in errors[-1][1]:
            with suppress(ValueError):
                skipping = options | {"first_row": first_row}
                return skipping, read(skipping)
    as_the_fit, by_itself = next(e for options, e in errors if options == of_format), errors[-1][1]
    if as_the_fit == by_itself:
        raise ValueError(by_itself)
    raise ValueError(f"{by_itself}; and with the fit's {spelled(of_format)}, {as_the_fit}")


def _candidates(of_format: Options) -> Iterator[Options]:
    """Ways to read a file: first with the fit's options, and last with none of them."""
    choices = {name: [value, None] for name, value in of_format.items()}
    if "encoding" in choices and of_format["encoding"] != "utf-8":
        # A one-byte encoding reads any file without complaint, and UTF-8 only its own.
        choices["encoding"].insert(0, "utf-8")
    for values in product(*choices.values()):
        yield {name: v for name, v in zip(choices, values, strict=True) if v is not None}


def _with_likelier_mark(
    read: Callable[[Options], Table], options: Options, table: Table, model: YCSAE
) -> Options:
    """Settle the decimal mark of a file that reads with either.

    1.250 is a number under both marks, but the two are a factor of 1,000 apart, so the model can
    tell which of them is like the rows that it learnt from.
    """
    other = options | {"decimal": _OTHER_MARK[options["decimal"]]}
    try:
        readings = table, read(other)
    except ValueError:
        return options
    if len({table_digest(each, with_labels=False) for each in readings}) == 1:
        return options
    as_the_fit, otherwise = (np.nanmean(model.score_samples(rows)) for rows in readings)
    return other if otherwise > as_the_fit else options
