"""From a sweep's file to its runs: what is refused, and what makes a run a different one."""

import numpy as np
import pytest

from neurolcs import MCSL, YCSL, __version__
from neurolcs.sweeps import sources
from neurolcs.sweeps.file import read_sweep
from neurolcs.sweeps.grid import expand
from neurolcs.sweeps.plan import plan
from neurolcs.sweeps.work import perform

TABLE = "a,b,c,kind\n0.5,1.5,2,p\n1.5,0.5,4,q\n2.5,2.5,3,p\n"
MAZE = '[settings]\nmaze = "tmaze"\nn_steps = 10\n'
DATA = '[settings]\ndata = "data.csv"\n'


@pytest.fixture
def runs_of(tmp_path):
    (tmp_path / "data.csv").write_text(TABLE)

    def run(settings=None, grid=None, cases=None, seeds=1):
        return plan(*expand(settings, grid, cases, seeds), tmp_path)

    return run


def test_cases_are_crossed_with_the_grid_and_the_seeds(runs_of):
    cases = {"old": {"paper": "8b", "anticipation_cover": "none"}, "new": {"model": "YCSL"}}
    runs = runs_of({"maze": "tmaze", "n_steps": 9}, {"n_rules": np.array([20, 30])}, cases, [7, 3])
    assert [str(run) for run in runs[:3]] == [
        "case=old, n_rules=20, seed=7",
        "case=old, n_rules=20, seed=3",
        "case=old, n_rules=30, seed=7",
    ]
    first = MCSL.paper("8b", anticipation_cover=None, n_rules=20, random_state=7)
    assert runs[0].model.get_params() == first.get_params()
    assert runs[7].model.get_params() == YCSL(30, random_state=3).get_params()
    assert len({run.key for run in runs}) == len(runs) == 8


def test_a_key_follows_the_settings_and_the_data_and_nothing_else(runs_of, tmp_path):
    def key(**changes):
        return runs_of({"data": "data.csv", "label": "kind"} | changes)[0].key

    first = key()
    (tmp_path / "moved.tsv").write_text(TABLE.replace(",", "\t"))
    assert key(data="moved.tsv") == key(n_components=2) == key(ga_threshold=25.0) == first
    others = [key(n_components=1), key(ignore="c"), key(missing=[4]), key(paper=True)]
    for old, new in (("0.5,4", "0.6,4"), ("q", "r"), ("a,b", "z,b")):
        (tmp_path / "data.csv").write_text(TABLE.replace(old, new))
        others.append(key())
    assert len({first, *others}) == 8


def test_a_key_follows_a_maze_and_noisy_bits(runs_of, tmp_path):
    keys = []
    for text, n_steps in (
        ("OOOO\nO*FO\nOOOO", 5),
        ("OOOO\nOF*O\nOOOO", 5),
        ("OOOO\nOF*O\nOOOO", 6),
    ):
        (tmp_path / "maze.txt").write_text(text)
        keys.append(runs_of({"maze": "maze.txt", "n_steps": n_steps})[0].key)
    grid = {"noisy_bits": [4, 5], "noise": [0.1, 0.2], "n_rows": [10, 11]}
    assert len({*keys, *(run.key for run in runs_of({}, grid))}) == 11


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a run needs one of data"),
        ("seeds = ", "is not valid TOML"),
        ("#" * (10**6 + 1), "too large"),
        ('maze = "tmaze"', "'maze' at its top level"),
        ("grid = 3", "grid must be a table"),
        ("[cases]\na = 1", "case 'a' must be a table"),
        ("seeds = 0\n" + MAZE, "seeds, if not a list, must be a whole number at least 1"),
        ("seeds = [1, 1]\n" + MAZE, "has 1 twice"),
        ("seeds = [-1]\n" + MAZE, "a seed must be"),
        (MAZE + "seeds = 3", "give seeds once, above [settings]"),
        (MAZE + "[grid]\nreplay = 3", "replay must be a list"),
        (MAZE + "[grid]\nreplay = []", "must have 1 to"),
        (MAZE + "[grid]\nn_steps = [1]", "n_steps is both in the grid and in the settings"),
        (MAZE + "[grid]\nreplay = [1, -1]", "with replay=-1: replay must be"),
        ("seeds = 9999\n" + MAZE + "[grid]\nreplay = [1, 2]", "19,998 runs, over the limit"),
        (MAZE + "n_rule = 5", "MCSL has no setting 'n_rule': the closest is n_rules"),
        (MAZE + "n_rules = 2024-01-31", "n_rules must be"),
        (MAZE + 'model = "ycsae"', "with maze, model must be one of 'mcsl', 'ycsl'"),
        (MAZE + 'paper = "7"', "figure must be one of"),
        (MAZE + 'data = "data.csv"', "got data and maze"),
        ('[settings]\nmaze = "tmaze"', "n_steps must be"),
        ('[settings]\nmase = "tmaze"', "the closest is maze"),
        ('[settings]\nmaze = "woods2"', "no built-in maze"),
        ("[settings]\nnoisy_bits = 20\nn_rows = 10_000_000_000", "n_rows must be"),
        ('[settings]\ndata = ["data.csv"]', "data must be text"),
        ('[settings]\ndata = "absent.csv"', "absent.csv: No such file"),
        (DATA + 'label = "knd"', "it has no column 'knd'"),
        (DATA + "supervised = true", "supervised needs label"),
        (DATA + 'header_row = "1"', "header_row must be"),
        (DATA + "n_components = [1, 2]", "to try each value, move it to [grid]"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_gets_one_line_before_anything_is_made(cli, tmp_path, text, message):
    (tmp_path / "data.csv").write_text(TABLE)
    (tmp_path / "sweep.toml").write_text(text)
    code, _, error = cli("sweep", tmp_path / "sweep.toml", "--out", tmp_path / "out")
    assert (code, len(error.splitlines())) == (1, 1) and message in error
    assert not (tmp_path / "out").exists()


def test_a_table_too_large_to_send(runs_of, monkeypatch):
    monkeypatch.setattr(sources, "MAX_TABLE_BYTES", 50)
    with pytest.raises(ValueError, match="sweep over a sample"):
        runs_of({"data": "data.csv"})


def test_a_file_saved_on_windows(tmp_path):
    (path := tmp_path / "sweep.toml").write_bytes(MAZE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_sweep(path) == {"settings": {"maze": "tmaze", "n_steps": 10}}
    path.write_bytes(MAZE.encode("utf-16"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_sweep(path)


def test_the_kinds_of_column_can_be_swept(runs_of):
    cases = {"guessed": {}, "told": {"kind": "c=category"}, "old": {"numbers_only": True}}
    runs = runs_of({"data": "data.csv"}, cases=cases)
    assert [[column.kind for column in run.source.content.columns[2:]] for run in runs] == [
        ["number", "category"],
        ["category", "category"],
        ["number", "unused"],
    ]
    assert len({run.key for run in runs}) == 3
    for wrong, cause in [("numbers_only", "true or false"), ("column_kinds", "give kind")]:
        with pytest.raises(ValueError, match=cause):
            runs_of({"data": "data.csv", wrong: "false"})


def test_a_sparse_file_stays_sparse_and_its_label_is_scored(runs_of, tmp_path):
    lines = (f"{row % 2} {1 + row % 2}:9 3:{row / 100}\n" for row in range(1, 61))
    (tmp_path / "rows.svm").write_text("".join(lines))
    settings = {"data": "rows.svm", "first_index": 0, "n_rules": 4, "max_steps": 100}
    run = runs_of(settings)[0]
    assert (run.source.content.values.shape, run.source.content.values.nnz) == ((60, 4), 120)
    figures = perform(run.model, None, run.source, "cpu", __version__).figures
    assert (figures["label_score"], figures["pca_label_score"]) == (1, 1)
