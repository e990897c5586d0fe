"""Finding a run's table again, reading a sample of it, and telling whether it has changed."""

import mmap
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurolcs.data import limits
from neurolcs.data.columns import used
from neurolcs.data.names import shown
from neurolcs.data.tables import ReadOptions, Table
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.neural.devices.distributed import ALONE
from neurolcs.neural.inputs.projection import SparseScaling
from neurolcs.reports.reconstruction import Sample
from neurolcs.runs.applying import check_images, read_for
from neurolcs.runs.measuring import FEWEST_ROWS, inputs_of
from neurolcs.runs.reduction import table_digest

MOST_ROWS = 20_000
# The cells in a sample. Rules with no model of their niches each decode every row, so get fewer.
_CELLS, _SLOW_CELLS = 2**22, 2**18
_OTHER_DATA = "The embedding, the rules' ranges and the worst rows are those of this file."


def read_sample(
    model: YCSAE, source: dict[str, Any], path: Path, digest: str | None, label: str | None = None
) -> tuple[Sample, list[str]]:
    """A sample of the table at `path`, and what there is to say against its being the run's.

    `source` says how to read it, and `digest` is that of the run's table, if it is known.
    `label` names another column of labels than the run's.
    """

    def read(file: Path, label: str | None = label) -> Table:
        options = ReadOptions(**source.get("options", {}))
        if file.is_dir():
            return _read_folder(model, source, file, label, options)
        table = read_for(model, source | ({"label": label} if label else {}), file, [], options)
        if label and table.labels is None:
            raise ValueError(f"{file}: it has no column {shown(label)} for --label")
        return table

    def judged_by_scale(sample: Sample, reason: str) -> tuple[Sample, list[str]]:
        if _is_off_scale(model, sample.table):
            doubt = f"{path.name} is off the model's scale, so it seems not to be the fit's table."
            return sample, [f"{doubt} {_OTHER_DATA}"]
        return sample, [
            f"{reason}, so it was not compared with the run's digest. "
            "Its columns agree with the model's scale."
        ]

    if path.suffix.lower() == ".npy" and path.stat().st_size > limits.LARGE_BYTES:
        sample = _sample_in_place(model, path, read)
        return judged_by_scale(sample, f"Only a sample of {path.name} was read")
    table = read(path)
    n_rows = table.values.shape[0]
    places = _choose_rows(model, n_rows)
    sample = Sample(table.rows(places), places, n_rows)
    digests = set(digest.split()) if digest else set()  # one from each process of the fit
    if len(digests) > 1:
        return judged_by_scale(sample, f"Each process of the fit read only part of {path.name}")
    if label and model.supervised:  # the digest covers the run's own labels
        table = read(path, None)
    notes = []
    if digest is None:
        notes = [f"Nothing records the table of the fit, so {path.name} may be another."]
    elif table_digest(table, model.supervised) not in digests:
        notes = [f"{path.name} differs from the table of the fit. {_OTHER_DATA}"]
    return sample, notes


def _read_folder(
    model: YCSAE, source: dict[str, Any], folder: Path, label: str | None, options: ReadOptions
) -> Table:
    """A folder of shards, read as a fit reads it. `label` names other labels than the run's."""
    from neurolcs.data.shards import read_shards  # which brings Parquet's reader

    read = partial(read_shards, folder, ALONE, ignore=source.get("ignore", ()), options=options)
    table = read(label=source.get("label"))
    check_images(model, table, folder)
    if table.features != used(model.columns_):
        raise ValueError(
            f"{folder} has other columns or levels than the fit's table: pass one shard as --data"
        )
    return replace(table, labels=read(label=label).labels) if label else table


def _choose_rows(model: YCSAE, n_rows: int) -> NDArray[np.int64]:
    cells = _SLOW_CELLS if model.niche_models_ is None else _CELLS
    width = max(model.scaling_.n_inputs, model.n_features_in_ // 2)
    count = min(n_rows, MOST_ROWS, max(FEWEST_ROWS, cells // width))
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def _sample_in_place(model: YCSAE, path: Path, read: Callable[[Path], Table]) -> Sample:
    """Reading a table visits every cell, so the chosen rows are read as a file of their own."""
    with tempfile.TemporaryDirectory() as folder:
        excerpt = Path(folder) / path.name
        try:
            with limits.opening("an .npy array of numbers"):
                array = np.lib.format.open_memmap(path, mode="r")
                if isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_RANDOM"):
                    array.base.madvise(mmap.MADV_RANDOM)  # or the system reads ahead of each row
                places = _choose_rows(model, len(array))
            with excerpt.open("wb") as file:
                np.save(file, array[places])
            return Sample(read(excerpt), places, len(array))
        except ValueError as error:
            reason = str(error).removeprefix(f"{excerpt}: ")
            raise ValueError(f"a sample of {path}: {reason}") from error


def _is_off_scale(model: YCSAE, table: Table) -> bool:
    """Whether `table` can't be a sample of the table that fixed the model's scale."""
    if isinstance(model.scaling_, SparseScaling):  # which is not centred
        return False
    scaled = np.nan_to_num(inputs_of(model.scaling_, table))
    if model.scale_mode_ == "range":
        return bool(np.abs(scaled - 0.5).max() > 0.501)
    chance = (8 * scaled.std(0) + 4) / np.sqrt(len(scaled))
    return bool((np.abs(scaled.mean(0)) > chance).any())
