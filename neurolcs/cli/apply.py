"""`neurolcs transform` and `neurolcs score`: a finished run's model, applied to a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neurolcs.cli.options import Device, Overwrite
from neurolcs.cli.tables import Data, Ignore, reads_a_table

Run = Annotated[Path, Argument(help="A run folder, or a model file.")]
Output = Annotated[Path, Option(help="A .csv, .tsv, .parquet or .npy file to write.")]


@reads_a_table
def transform(
    run: Run,
    data: Data,
    out: Output = Path("codes.csv"),
    ignore: Ignore = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    options: dict[str, Any],
) -> None:
    """Write each row's code, beside its label and ids."""

    def codes(model: Any, rows: Any) -> tuple[Any, list[str]]:
        model.set_params(output="embedding")
        return model.transform(rows), list(model.get_feature_names_out())

    _apply(codes, run, data, out, ignore or [], device, overwrite, options)


@reads_a_table
def score(
    run: Run,
    data: Data,
    out: Output = Path("scores.csv"),
    ignore: Ignore = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    options: dict[str, Any],
) -> None:
    """Write how typical each row is, and rank the oddest first."""

    def scores(model: Any, rows: Any) -> tuple[Any, list[str]]:
        import numpy as np

        typicality = model.score_samples(rows)
        rank = 1 + typicality.argsort(stable=True).argsort()
        return np.column_stack([typicality, rank]), ["score", "rank"]

    _apply(scores, run, data, out, ignore or [], device, overwrite, options)


def _apply(
    columns: Callable[[Any, Any], tuple[Any, list[str]]],
    run: Path,
    data: Path,
    out: Path,
    ignore: list[str],
    device: str,
    overwrite: bool,
    options: dict[str, Any],
) -> None:
    from neurolcs.data.options import ReadOptions
    from neurolcs.data.writing import output_format, write_codes

    if data.is_dir():
        raise ValueError(f"{data} is a folder, and this takes one file: give it each shard in turn")
    output_format(out)
    if out.exists() and data.exists() and out.samefile(data):
        raise ValueError(f"--out is {data}, the file being read: choose another")
    if out.exists() and not overwrite:
        raise ValueError(f"{out} already exists: choose another --out, or pass --overwrite")

    from neurolcs.runs.applying import open_autoencoder, options_for, read_for, spelled

    model, source = open_autoencoder(run, device)
    chosen = options_for(model, source, data, ignore, options)
    table = read_for(model, source, data, ignore, ReadOptions(**chosen))
    values, names = columns(model, table)
    write_codes(out, table, values, names)
    print(table.describe())
    if added := {name: value for name, value in chosen.items() if name not in options}:
        print(f"Read with {spelled(added)}, going by the fit")
    print(f"Wrote {len(values):,} rows to {out}")
