"""What `test_fits.py` has torchrun start. Each rank writes what it saw to a file of its own."""

import copy
import json
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.datasets import load_digits

import neurolcs
from neurolcs import YCSAE
from neurolcs.estimators.neural import pooling
from neurolcs.neural.devices.distributed import Team
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Batch
from neurolcs.neural.engine.portions import Portion
from neurolcs.neural.engine.shard_schedule import ShardSchedule

SAMPLE_ROWS = 600
FOLDER = Path(sys.argv[1])
DIGITS, CLASSES = load_digits(return_X_y=True)
X, Y, TEST = DIGITS[:1400], CLASSES[:1400], DIGITS[1400:]
pooling._SAMPLE_ROWS = pooling._LABELLED_ROWS = pooling._SPARE_ROWS = SAMPLE_ROWS // 2
torch.distributed.init_process_group("gloo")
RANK = torch.distributed.get_rank()


def make(**changes):
    return YCSAE(4, device="cpu", random_state=RANK, distributed=True).set_params(**changes)


def own(rows, cut):
    return rows[cut:] if RANK else rows[:cut]


def digest(model):
    twin = copy.copy(model).set_params(random_state=0)
    twin.save(path := FOLDER / f"model{RANK}")
    return sha256(path.read_bytes()).hexdigest()


def outcome(model, **more):
    return {"digest": digest(model), "error": -model.score(TEST), **more}


def complaint(work):
    try:
        work()
    except (ValueError, KeyError) as error:
        return str(error)
    return ""


def same_rows():
    model = make(log_dir=FOLDER / "log").fit(X, Y)
    return outcome(model, held_out=model.validation_rows(len(X)).tolist())


def sorted_and_unequal():
    rows = X[np.argsort(Y, stable=True)]
    model = make().fit(own(rows, 1000))
    return outcome(model, offset=np.abs(model.offset_ - X.mean(0)).max())


def one_step():
    """How far a step on 300 + 100 rows, the latter sent twice, is from one on all 400."""
    alone = make(distributed=False, random_state=0, max_steps=1024).fit(X[:400])
    x = alone.scaling_.apply(torch.tensor(X[400:800])).float()
    whole, shared = alone._system.learner, copy.deepcopy(alone._system.learner)
    part = x[300:].repeat(2, 1) if RANK else x[:300]
    portion = Portion(Team.world(), 400, [300, 200], [0.75, 0.25], Draws(RANK, x.device))
    counts = whole.step(Batch(x, x[:, :0]), x, gaps=False, turnover=0)[1]
    ours = shared.step(Batch(part, part[:, :0]), x, gaps=False, turnover=0, portion=portion)[1]
    pairs = zip([*whole.rules.tensors(), counts], [*shared.rules.tensors(), ours], strict=True)
    return max(float((a - b).abs().max() / (a.abs().max() + 1e-9)) for a, b in pairs if a.numel())


def held_out_copies():
    """Rank 1 holds a copy of each row of rank 0."""
    model, rows = make(), X[: 900 if RANK else 700]
    model._open_fit(*model._pooled(rows, None))
    schedule = model._system._schedule
    assert isinstance(schedule, ShardSchedule)
    held = np.concatenate([X[:700], X[:900]])[model.validation_rows(1600)]
    trained = rows[schedule._training.numpy()]
    leaks = {row.tobytes() for row in held} & {row.tobytes() for row in trained}
    return {"held": len(held), "leaks": len(leaks), "distinct": schedule.n_distinct}


def resumed():
    def stop(progress):
        if progress.step > 1000:
            model.save(FOLDER / "checkpoint")
            raise KeyError("stop")

    model, rows = make(max_steps=2500), own(X, 600)
    stopped = complaint(lambda: model.fit(rows, callback=None if RANK else stop))
    other = complaint(lambda: neurolcs.load(FOLDER / "checkpoint").resume(own(X[::-1], 600)))
    finished = neurolcs.load(FOLDER / "checkpoint").resume(rows)
    return {
        "stopped": stopped,
        "other": other,
        "digests": [digest(finished), digest(model.fit(rows))],
    }


def stream():
    """The first call is too short to settle the columns, and the last has one row on rank 1."""
    model, alone = make(), make(distributed=False, random_state=0)
    for rows, cut in ((X[:100], 30), (X[100:700], 300), (X[700:], 699)):
        model.partial_fit(own(rows, cut))
        alone.partial_fit(rows)
    return outcome(model, steps=model.n_steps_, alone=-alone.score(TEST))


def frames():
    frame = pd.DataFrame(X[:, 18:22]).add_prefix("p")
    frame["seq"], frame["colour"] = (
        np.arange(1400),
        np.repeat(["red", "blue", "green"], [700, 699, 1]),
    )
    frame.loc[1000:, "p0"] = np.nan
    labels = pd.Series(np.where(X[:, 20] > 8, "high", "low"))
    model = make(supervised=True, max_steps=1024).fit(own(frame, 700), own(labels, 700))
    columns = {column.name: [column.kind, *column.levels] for column in model.columns_}
    return {"digest": digest(model), "columns": columns, "layout": model.layout_}


def disputed_columns():
    """Rank 1 has five rows, which alone look like ids, or like numbers on the same scale."""
    frame = pd.DataFrame({"p": X[:, 20], "shop": ["a", "b", "c"] * 465 + list("vwxyz")})
    model = make(max_steps=256).fit(own(frame, 1395))
    frame["tip"] = [0.12] * 1395 + ["12%"] * 5
    return model.columns_[1].levels, complaint(lambda: model.fit(own(frame, 1395)))


def other_kinds():
    words = sparse.random(900, 1500, 0.01, "csr", random_state=0)
    short = make(target_error=0.2, max_steps=1500).fit(own(X, 1399)).partial_fit(own(X, 500))
    return [digest(short), digest(make(max_steps=600).fit(own(words, 400)))]


def mistakes():
    def spoil(rows):
        rows = rows.copy()
        rows[-1, 5] = np.inf if RANK else 0
        return rows

    frame, model = pd.DataFrame(own(X, 700)).add_prefix("p"), make(max_steps=512)
    found = {
        "cell": complaint(lambda: model.fit(spoil(own(X, 700)))),
        "cell of the same rows": complaint(lambda: model.fit(spoil(X))),
        "width": complaint(lambda: model.fit(X[:, RANK:])),
        "name": complaint(lambda: model.fit(frame.rename(columns={"p3": f"q{RANK}"}))),
        "labels": complaint(lambda: make(supervised=True).fit(X, Y[RANK:])),
        "parameter": complaint(lambda: make(patience=2 + RANK).fit(X)),
        "log": complaint(lambda: make(log_dir=3).fit(X)),
        "paper": complaint(lambda: YCSAE.paper(distributed=True).fit(X)),
    }
    return found | {"fitted": hasattr(model, "scaling_")}


CASES = same_rows, sorted_and_unequal, one_step, held_out_copies, resumed, stream, frames
seen = {case.__name__: case() for case in (mistakes, *CASES, disputed_columns, other_kinds)}
(FOLDER / f"{RANK}.json").write_text(json.dumps(seen))
torch.distributed.destroy_process_group()
