"""Each command leaves alone the heavy modules that it has no use for."""

import subprocess
import sys

import numpy as np
import pytest

from neurolcs import MCSL, YCSAE, Maze

SCRIPT = """
import sys
from neurolcs.cli.app import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules)
"""
NEVER = {"distributed", "matplotlib.pyplot", "neurolcs.sweeps", "openpyxl", "torch._dynamo"}
WORLD = {"gymnasium", "neurolcs.ternary", "numba"}
NEURAL = {"neurolcs.estimators.neural", "neurolcs.neural.engine", "neurolcs.neural.inputs"}
DRAWING = {"jinja2", "matplotlib", "neurolcs.reports"}
OTHER_FORMATS = {"bs4", "pyarrow.parquet"}
APPLYING = WORLD | DRAWING | OTHER_FORMATS | {"rich", "tensorboard"}


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("--help", {"numpy", "pandas", "pyarrow", "sklearn", "torch"}),
        ("transform model X.npy", APPLYING),
        ("score model X.csv", APPLYING),
        ("fit X.csv --components 1", WORLD | DRAWING | OTHER_FORMATS),
        ("report model --data X.npy --out page.html", WORLD | OTHER_FORMATS | {"tensorboard"}),
        ("maze woods1 --steps 50", NEURAL | OTHER_FORMATS | {"jinja2", "neurolcs.data.tables"}),
        ("report world --data woods1", NEURAL | OTHER_FORMATS | {"neurolcs.data.tables"}),
    ],
    ids=["help", "transform", "score", "fit", "report", "maze", "report-maze"],
)
def test_a_command_imports_only_what_it_uses(tmp_path, command, unused):
    X = np.random.default_rng(0).random((40, 3))
    np.save(tmp_path / "X.npy", X)
    np.savetxt(tmp_path / "X.csv", X, delimiter=",")
    YCSAE(1, n_rules=4, max_steps=2, random_state=0).fit(X).save(tmp_path / "model")
    if "world" in command:
        MCSL(random_state=0).fit(Maze.named("woods1"), 50).save(tmp_path / "world")
    arguments = [sys.executable, "-c", SCRIPT, *command.split()]
    output = subprocess.check_output(arguments, cwd=tmp_path, text=True)
    imported = set(output.splitlines()[-1].split())
    assert "neurolcs.cli.app" in imported
    assert not imported & (unused | NEVER)
