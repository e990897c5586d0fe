"""CPU time to read a clean CSV beside pandas.read_csv, and how reading grows. About a minute."""

import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.protocol import show, start
from neurolcs.data.frames import read_frame
from neurolcs.data.tables import read_table

FEWEST_ROUNDS, MOST_ROUNDS, SECONDS = 3, 15, 2.0  # more rounds are run while they fit in the time
SHAPES = {
    "decimals": [(1_000, 10), (20_000, 20), (500_000, 20), (100, 1_000), (2_000, 2_000)],
    "integers": [(500_000, 20), (10_000, 784)],
    "mixed": [(1_000, 12), (20_000, 12), (500_000, 12)],
}
#: A kind of table, its rows, columns and levels, and which of the three grows tenfold.
GROWTH = [
    ("decimals", (20_000, 20, 0), "rows"),
    ("mixed", (20_000, 12, 20), "rows"),
    ("decimals", (200, 1_000, 0), "columns"),
    ("mixed", (1_000, 60, 20), "columns"),
    ("categories", (100_000, 4, 100), "levels"),
    ("categories", (100_000, 4, 1_000), "levels"),
]


def made_up(kind: str, n_rows: int, width: int, n_levels: int = 20) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    words = np.array([f"level_{k}" for k in range(n_levels)], dtype=object)
    days = pd.date_range("2020-01-01", periods=1_000).strftime("%Y-%m-%d").to_numpy()
    draws: dict[str, Callable[[], np.ndarray]] = {
        "decimals": lambda: rng.normal(size=n_rows).round(6),
        "integers": lambda: rng.integers(256, size=n_rows),
        "categories": lambda: rng.choice(words, n_rows),
        "gaps": lambda: np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows).round(3)),
        "flags": lambda: rng.choice(["no", "yes"], n_rows),
        "dates": lambda: rng.choice(days, n_rows),
    }
    mixed = [*draws, *["decimals", "integers", "categories"] * 2]
    kinds = mixed if kind == "mixed" else [kind]
    return pd.DataFrame({f"c{j}": draws[kinds[j % len(kinds)]]() for j in range(width)})


def least_seconds(*calls: Callable[[], object]) -> list[float]:
    """Each call's least CPU time, over all its threads, when they take turns."""
    rounds: list[list[float]] = []
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and np.sum(rounds) < SECONDS):
        rounds.append([])
        for call in calls:
            started = time.process_time()
            call()
            rounds[-1].append(time.process_time() - started)
    return np.min(rounds, axis=0).tolist()


def files(path: Path, real: Path | None) -> Iterator[str]:
    """Write each table to `path` in turn, and yield its name."""
    for kind, shapes in SHAPES.items():
        for shape in shapes:
            made_up(kind, *shape).to_csv(path, index=False)
            yield kind
    for packed in sorted(real.glob("*.csv.gz")) if real else ():
        path.write_bytes(gzip.decompress(packed.read_bytes()))
        yield packed.name.removesuffix(".csv.gz")


def beside_pandas(path: Path, real: Path | None) -> pd.DataFrame:
    figures = []
    for name in files(path, real):
        theirs, ours = least_seconds(partial(pd.read_csv, path), partial(read_table, path))
        shape = "{:,} × {:,}".format(*pd.read_csv(path).shape)
        figures.append([name, shape, 1000 * theirs, 1000 * ours, ours / theirs])
    return pd.DataFrame(figures, columns=["table", "shape", "pandas, ms", "ours, ms", "ratio"])


def growth(folder: Path) -> pd.DataFrame:
    figures = []
    for kind, sizes, grown in GROWTH:
        larger = np.multiply(
            sizes, [10 if n == grown else 1 for n in ("rows", "columns", "levels")]
        )
        frames = made_up(kind, *sizes), made_up(kind, *larger)
        paths = folder / "small.csv", folder / "large.csv"
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        of_files = least_seconds(*(partial(read_table, path) for path in paths))
        of_frames = least_seconds(*(partial(read_frame, frame) for frame in frames))
        ratios = [large / small for small, large in (of_files, of_frames)]
        figures.append([kind, str(sizes), grown, *ratios])
    titles = ["table", "rows, columns, levels", "ten times the", "file", "frame"]
    return pd.DataFrame(figures, columns=titles)


def main() -> None:
    options = start(__doc__, tables={"type": Path, "help": "a folder of real tables, as .csv.gz"})
    with tempfile.TemporaryDirectory() as folder:
        times = beside_pandas(Path(folder, "table.csv"), options.tables)
        show("Reading a clean CSV", times.set_index("table"))
        if len(real := times[~times.table.isin(list(SHAPES))]):
            show("The real tables", real.describe().loc[["min", "50%", "max"]])
        show("Cost, as a multiple of the smaller table's", growth(Path(folder)).set_index("table"))


if __name__ == "__main__":
    main()
