import json

import numpy as np
import pytest

from vad_jax import InputError
from vad_jax.datasets.record import Video
from vad_jax.evaluation.events import Event, find_events
from vad_jax.evaluation.metrics import compute_metrics
from vad_jax.evaluation.tables import write_evaluation, write_events, write_scores

NORMAL, FIGHT = Video("n", None, "normal"), Video("f", None, "fight", events=((1, 3),))
SCORES = [np.array([0.1, 0.5, 0.2, 0.0]), np.array([0.6, 0.9, 0.3])]


def test_metrics_by_hand():
    assert compute_metrics([NORMAL, FIGHT], SCORES) == {
        "level": "frame",
        "auc": pytest.approx(8 / 10),
        "auc_anomalous_videos": 0.5,
        "average_precision": pytest.approx((1 + 2 / 4) / 2),
        "false_alarm_rate": 0.25,
        "frames": 7,
        "videos": 2,
    }


def test_what_the_data_cannot_define_is_not_a_number():
    assert compute_metrics([NORMAL], SCORES[:1])["auc"] is None
    assert compute_metrics([FIGHT], SCORES[1:])["false_alarm_rate"] is None
    by_video = compute_metrics([NORMAL, Video("f", None, "fight")], SCORES)
    assert [by_video[k] for k in ("level", "auc", "auc_anomalous_videos")] == ["video", 1, None]


def test_events_name_their_class_and_are_written_from_1(tmp_path):
    probabilities = np.array([[0.25, 0.5], [0, 0], [0.5, 0], [0.5, 0.5]])
    events = find_events(probabilities, np.arange(5) / 2, ["fight", "fire"])
    assert events == [Event(0, 1, 0, 0.5, 0.75, "fire"), Event(2, 4, 1, 2, 1, "fight")]
    write_events(path := tmp_path / "events.json", {"a": events[1:], "b": events})
    write_events(path, {"b": []})
    times = {"start_time": 1, "end_time": 2, "peak": 1, "label": "fight"}
    assert json.loads(path.read_text()) == [
        {"video": "a", "start_frame": 3, "end_frame": 4} | times
    ]


@pytest.mark.parametrize("name", ["v.csv", "events.json", "metrics.json", "scores/v.npy"])
def test_the_users_own_files_are_not_overwritten(name, tmp_path):
    (tmp_path / "scores").mkdir()
    (tmp_path / name).write_text("frame,time,score,notes\n")
    with pytest.raises(InputError, match="not written by vad_jax"):
        write_scores(tmp_path / "v.csv", SCORES[0], SCORES[0])
        write_events(tmp_path / "events.json", {})
        write_evaluation(tmp_path, {}, {"v": SCORES[0]})
    assert "notes" in (tmp_path / name).read_text()
