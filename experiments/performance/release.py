"""Rows a second of `encode` and `transform`, beside another copy of neurolcs. About 4 minutes.

Each copy fits its own model with H = 8, in a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.protocol import load_dense, show, start
from experiments.synthetic import curved_classes

TIMING = """
import json, sys, time, numpy, neurolcs
X = numpy.load(sys.argv[1])
model, rates = neurolcs.YCSAE(8, random_state=0, device="cpu").fit(X), {}
for name in 3 * ("encode", "transform"):
    started = time.process_time()
    getattr(model, name)(X)
    rates[name] = max(rates.get(name, 0), len(X) / (time.process_time() - started))
print(json.dumps(rates))
"""


def rates(copy: Path, table: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(copy), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", TIMING, table]
    return json.loads(subprocess.check_output(command, env=environment, cwd=copy))


def main() -> None:
    release = {"type": Path, "required": True, "help": "a folder that holds the other neurolcs/"}
    sets = "40000x100", "40000x400", "usps", "fashion12k"
    options, figures = start(__doc__, sets=sets, release=release), {}
    for name in options.sets:
        is_made = name[0].isdigit()
        X = (
            curved_classes(*map(int, name.split("x")))
            if is_made
            else load_dense(options.data, name)
        )
        with tempfile.TemporaryDirectory() as folder:
            np.save(table := Path(folder) / "X.npy", X[0])
            copies = Path(__file__).parents[2], options.release.resolve()
            own, other = (rates(copy, table) for copy in copies)
        figures[name] = own | {
            f"{call}, times the other's": own[call] / other[call] for call in own
        }
    show("Rows a second", pd.DataFrame(figures).T, 2)


if __name__ == "__main__":
    main()
