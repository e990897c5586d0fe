import time

import numpy as np
import pytest
from sklearn.datasets import load_digits
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from neurolcs import YCSAE, noisy_bits
from neurolcs.tracking.tracker import Tracker, read_metrics

X, Y = (part[:500] for part in load_digits(return_X_y=True))


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"tensors": 0}).Reload()


def test_a_fit_logs_every_kind_of_entry(tmp_path):
    labels = np.array([f"digit\t{label}\n" for label in Y])
    model = YCSAE(3, image_shape=(8, 8), random_state=0, log_dir=tmp_path).fit(X, labels)
    log = events(tmp_path)
    scalars = set(log.PluginTagToContent("scalars"))
    assert scalars >= {"error/train", "error/held_out", "rules/specificity", "rules/mutation_rate"}
    assert scalars >= {
        "match/set_size",
        "ga/offspring",
        "ga/covers",
        "speed/rows_per_second",
    }
    assert "population/error" in log.PluginTagToContent("histograms")
    assert list(log.PluginTagToContent("images")) == ["reconstructions", "patches"]
    assert (
        b'"n_components": 3' in log.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
    )

    *records, scores = read_metrics(tmp_path)
    records = [record for record in records if "error/train" in record]
    assert scores["label_score/ycsae"] == model.code_scores_["codes"]
    assert [event.step for event in log.Tensors("error/train")] == [r["step"] for r in records]
    assert records[0]["ga/covers"] >= 4
    assert sum(record["ga/offspring"] for record in records) > 0
    assert records[-1]["rules/mutation_rate"] == pytest.approx(
        model.describe_rules().mutation_rate.mean()
    )
    points = np.loadtxt(next(tmp_path.glob("*/embedding/tensors.tsv")))
    np.testing.assert_allclose(points, model.transform(X), atol=1e-2)
    lines = next(tmp_path.glob("*/embedding/metadata.tsv")).read_text().splitlines()
    assert [line.count("\t") for line in lines] == [2] * 501


def test_logging_does_not_change_the_model(tmp_path):
    fits = [YCSAE(random_state=0, device="cpu", log_dir=d).fit(X) for d in (None, tmp_path)]
    np.testing.assert_array_equal(*(fit.transform(X) for fit in fits))


def test_a_stream_keeps_to_one_event_file(tmp_path):
    model = YCSAE.paper(n_rules=20, log_dir=tmp_path)
    for rows in np.split(noisy_bits(600, 5), 20):
        model.partial_fit(rows)
    assert len(list(tmp_path.glob("events.*"))) == 1
    assert [record["step"] for record in read_metrics(tmp_path)] == [
        30,
        120,
        210,
        300,
        420,
        510,
        600,
    ]


def test_resuming_drops_later_and_torn_records(tmp_path):
    tracker = Tracker.start(tmp_path)
    for step in (1, 2, 3):
        tracker.scalars(step, {"error": 1, "undefined": float("nan")})
    tracker.flush()
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "err')
    resumed = Tracker.resume(tmp_path, 1)
    resumed.scalars(2, {"error": 5})
    resumed.flush()
    assert read_metrics(tmp_path) == [{"step": 1, "error": 1}, {"step": 2, "error": 5}]
    assert [event.step for event in events(tmp_path).Tensors("error")] == [1, 2]


def test_settings_stay_text(tmp_path):
    tracker = Tracker.start(tmp_path)
    tracker.settings({"name": "\n\n![x](y) <b>z</b>"})
    tracker.flush()
    text = events(tmp_path).Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
    assert "![x](y) &lt;b&gt;z" in markdown_to_safe_html(text)


def test_a_resumed_logs_file_sorts_after_one_from_the_same_second(tmp_path):
    earlier = tmp_path / f"events.out.tfevents.{int(time.time())}.zzz.1.0"
    earlier.touch()
    Tracker.resume(tmp_path, 0).scalars(1, {"error": 1.0})
    assert sorted(tmp_path.glob("events.*"))[0] == earlier
