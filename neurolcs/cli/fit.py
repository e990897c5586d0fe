"""`neurolcs fit`."""

import re
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from neurolcs.cli.launch import joining
from neurolcs.cli.options import Device, Out, Overwrite, Resume, Seed, run_folder
from neurolcs.cli.tables import FILES, Ignore, reads_a_table

if TYPE_CHECKING:
    from neurolcs.data.table import Table
    from neurolcs.neural.devices.distributed import Team


@reads_a_table
def fit(
    data: Annotated[
        Path, Argument(help=f"A {FILES} file, or a folder of .parquet or .npy shards.")
    ],
    components: Annotated[
        int | None, Option(min=1, help="Numbers in a row's code. Default: 2, or the paper's 5.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="A column to score the codes on; not a feature.")
    ] = None,
    ignore: Ignore = None,
    supervised: Annotated[
        bool, Option("--supervised", help="Let --label shape the codes.")
    ] = False,
    rules: Annotated[
        int | None, Option(help="The population's size. Default: by the data.")
    ] = None,
    scale: Annotated[
        str,
        Option(help="auto; columns (standardise each); shared (one unit for all); range (0 to 1)."),
    ] = "auto",
    target_error: Annotated[
        float | None, Option(help="Evolve the shortest codes that lose this share of variance.")
    ] = None,
    image_shape: Annotated[
        str | None, Option(metavar="HxW", help="Rows are images or signals: 28x28, 32x32x3, 1x500.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="The most rows to learn from.")] = None,
    evolve: Annotated[bool, Option(help="Whether the genetic algorithm runs.")] = True,
    paper: Annotated[
        bool, Option("--paper", help="Run the published algorithm, not the default.")
    ] = False,
    out: Out = None,
    seed: Seed = 0,
    device: Device = "auto",
    resume: Resume = False,
    overwrite: Overwrite = False,
    *,
    options: dict[str, Any],
) -> None:
    """Train a YCSAE that reduces a table or images."""
    from neurolcs.data.names import counted
    from neurolcs.data.tables import ReadOptions

    started = time.perf_counter()
    if image_shape is not None and not re.fullmatch(r"\d+([x,]\d+){1,2}", image_shape):
        raise ValueError(f"--image-shape must look like 28x28 or 32x32x3; got {image_shape!r}")
    with joining(device) as (team, device):
        earlier = None
        folder = team.first(partial(run_folder, out, data.name.split(".")[0] or "fit", resume))
        if resume:
            from neurolcs.runs.folder import settings_to_resume
            from neurolcs.runs.reduction import predates_kinds

            if predates_kinds(
                earlier := team.first(partial(settings_to_resume, folder, overwrite))
            ):
                options["numbers_only"] = True
        table = _read(data, team, label=label, ignore=ignore or (), options=ReadOptions(**options))

        from neurolcs.cli.display import print_summary, progress_bar, where_files_are
        from neurolcs.estimators.neural.ycsae import YCSAE
        from neurolcs.runs.applying import sized
        from neurolcs.runs.measuring import JUST_PCA, is_just_pca, spelled_scores
        from neurolcs.runs.reduction import run_reduction
        from neurolcs.runs.source import table_source

        shape = tuple(map(int, re.split("[x,]", image_shape))) if image_shape else table.image_shape
        if earlier and not image_shape and earlier.get("image_shape") is None:
            shape = None  # the run began when colour images were taken for plain rows
        given: dict[str, Any] = {"n_components": components, "n_rules": rules}
        model = (YCSAE.paper if paper else YCSAE)(
            **{name: value for name, value in given.items() if value is not None},
            supervised=supervised,
            scale=scale,
            target_error=target_error,
            image_shape=shape,
            max_steps=steps,
            evolve=evolve,
            random_state=seed,
            device=device,
            distributed=not team.is_alone,
        )
        if not team.is_alone:
            counts = team.each(lambda: f"{table.values.shape[0]:,}")
            print(f"{team.size} processes hold {' + '.join(counts)} rows. The first has ", end="")
        print(table.describe(name_numbers=not shape), flush=True)
        if shape:
            print(f"Rows are taken for images of {sized(shape)}", flush=True)
        source = table_source(data, label, ignore or [], options)
        with progress_bar("YCSAE") as show:
            model, summary = run_reduction(
                table,
                model,
                folder,
                source,
                resume=resume,
                overwrite=overwrite,
                on_progress=show,
                team=team,
            )
    if not team.is_first:
        return
    pca_size = counted(summary["pca_components"], "component")
    errors = (
        f"{summary['error']:.4g}, and PCA's with {pca_size} is "
        f"{summary['pca_error']:.4g} ({summary['measured_on']}, scale {model.scale_mode_!r})"
    )
    lines: dict[str, object] = {"error": errors}
    if scores := summary["label_scores"]:
        lines["label"] = f"{spelled_scores(scores)} ({scores['n_rows']:,} held-out labels)"
    if is_just_pca(model):
        lines["codes"] = JUST_PCA
    lines |= {"rules": f"{model.n_rules_:,}", "time": f"{time.perf_counter() - started:.1f} s"}
    print_summary(lines | where_files_are(folder))


def _read(data: Path, team: "Team", **how: Any) -> "Table":
    """This rank's part of a folder, or all of a file."""
    from neurolcs.data.tables import read_table

    if not team.first(data.is_dir):
        return team.guarded(lambda: read_table(data, **how))
    from neurolcs.data.shards import read_shards

    return read_shards(data, team, **how)
