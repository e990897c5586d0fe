"""`neurolcs maze`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neurolcs.cli.options import Device, Out, Overwrite, Resume, Seed, run_folder

_STEPS, _PAPER_STEPS = 50_000, 400_000
_SOURCES = "tmaze, woods1, woods10, woods14, woods101, maze4, maze5, maze6, or a text file."


def maze(
    source: Annotated[str, Argument(metavar="MAZE", help=_SOURCES)],
    system: Annotated[str, Option(help="mcsl (shared payoff) or ycsl (accuracy).")] = "mcsl",
    steps: Annotated[
        int | None, Option(help=f"Default: {_STEPS:,}, or {_PAPER_STEPS:,} as in the paper.")
    ] = None,
    paper: Annotated[bool, Option("--paper", help="The published algorithm, unaided.")] = False,
    figure: Annotated[str | None, Option(help="The paper's set-up for a figure, as 8b.")] = None,
    directed: Annotated[
        bool, Option("--directed", help="Seek what is unknown and then the food, not at random.")
    ] = False,
    rules: Annotated[int | None, Option(help="A fixed population size.")] = None,
    mutation: Annotated[
        str | None, Option(help="fixed, or self-adaptive: single, parts or genes.")
    ] = None,
    show: Annotated[int, Option(min=0, help="How many of the compacted rules to print.")] = 5,
    out: Out = None,
    seed: Seed = 0,
    device: Device = "cpu",
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Learn a maze's map, and draw it."""
    from neurolcs.cli.display import print_summary, progress_bar
    from neurolcs.runs.folder import PICTURE_FILE
    from neurolcs.runs.maze import make_model, open_maze, run_maze

    world = open_maze(source)
    given: dict[str, Any] = {"n_rules": rules, "mutation": mutation}
    if directed:
        given |= {"exploration": "directed", "learn_rewards": True}
    parameters = {name: value for name, value in given.items() if value is not None}
    model = make_model(
        system.lower(), paper, figure, random_state=seed, device=device, **parameters
    )
    if steps is None:
        steps = _PAPER_STEPS if paper or figure else _STEPS
    folder = run_folder(out, Path(source).stem, resume)
    with progress_bar(type(model).__name__) as show_progress:
        model, summary = run_maze(
            world,
            model,
            steps,
            folder,
            resume=resume,
            overwrite=overwrite,
            on_progress=show_progress,
        )
    summary["map accuracy"] = f"{summary['map accuracy']:.4f}"
    compacted = model.compact().rules_.strings()
    summary["rules"] = f"{summary['rules']:,}, or {len(compacted):,} when compacted"
    print_summary(summary | {"picture": folder / PICTURE_FILE})
    for rule in compacted[:show]:
        print(rule)
