"""`neurolcs demo`."""

import time
from typing import Annotated

from typer import Option

from neurolcs.cli.options import Device, Out, Overwrite, Resume, Seed, run_folder


def demo(
    components: Annotated[int, Option(help="How many numbers each digit is reduced to.")] = 2,
    out: Out = None,
    seed: Seed = 0,
    device: Device = "auto",
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Reduce handwritten digits, and compare with PCA."""
    from neurolcs.cli.display import print_summary, progress_bar, where_files_are
    from neurolcs.estimators.neural.ycsae import YCSAE
    from neurolcs.runs.demo import run_demo
    from neurolcs.runs.folder import PICTURE_FILE

    started, folder = time.perf_counter(), run_folder(out, "demo", resume)
    model = YCSAE(components, random_state=seed, device=device)
    with progress_bar("YCSAE") as show:
        model, figures = run_demo(
            model, folder, resume=resume, overwrite=overwrite, on_progress=show
        )
    (error, pca_error), (accuracy, pca_accuracy) = figures.to_numpy()
    print_summary(
        {
            "data": f"digits, 64 pixels reduced to {components}; figures are on test rows",
            "error": f"{error:.4f}, which is {error / pca_error:.2f} of PCA's {pca_error:.4f} "
            f"with {components + 1} components",
            "5-NN accuracy": f"{accuracy:.1%}, and PCA's is {pca_accuracy:.1%}",
            "rules": f"{model.n_rules_:,}",
            "time": f"{time.perf_counter() - started:.1f} s",
            "picture": folder / PICTURE_FILE,
            **where_files_are(folder),
        }
    )
