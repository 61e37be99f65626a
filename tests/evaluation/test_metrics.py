import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score, roc_curve

from vad_jax import InputError
from vad_jax.data.record import Video, spans_of
from vad_jax.evaluation import bootstrap
from vad_jax.evaluation.bootstrap import NAMES, weighted_metrics
from vad_jax.evaluation.calibration import alarm_threshold, calibrate
from vad_jax.evaluation.events import Event, EventTracker, find_events
from vad_jax.evaluation.metrics import compute_metrics, tabulate
from vad_jax.evaluation.tables import write_evaluation, write_events, write_scores

NORMAL, FIGHT = Video("n", None, "normal"), Video("f", None, "fight", events=((1, 3),))
SCORES = [np.array([0.1, 0.5, 0.2, 0.0]), np.array([0.6, 0.9, 0.3])]


def test_metrics_by_hand():
    assert compute_metrics([NORMAL, FIGHT], SCORES) == {
        "level": "frame",
        "auc": pytest.approx(8 / 10),
        "auc_anomalous_videos": 0.5,
        "average_precision": pytest.approx((1 + 2 / 4) / 2),
        "equal_error_rate": pytest.approx(0.4),
        "false_alarm_rate": 0.25,
        "recall": 0.5,
        "auc_video_labels": pytest.approx(9 / 10),
        "auc_per_class": {"fight": 0.5},
        "intervals": dict.fromkeys(NAMES),
        "frames": 7,
        "videos": 2,
    }


def test_what_the_data_cannot_define_is_not_a_number():
    assert compute_metrics([NORMAL], SCORES[:1])["auc"] is None
    assert compute_metrics([FIGHT], SCORES[1:])["false_alarm_rate"] is None
    by_video = compute_metrics([NORMAL, Video("f", None, "fight")], SCORES)
    assert [by_video[k] for k in ("level", "auc", "auc_anomalous_videos")] == ["video", 1, None]


def random_set(seed, count=6, levels=5, longest=30):
    rng, videos, scores = np.random.default_rng(seed), [], []
    for n in range(count):
        truth = np.append([True, False], rng.random(rng.integers(longest)) < 0.4) * bool(n % 2)
        label = ("normal", "fire", "normal", "fight")[n % 4]
        videos.append(Video(str(n), None, label, events=spans_of(truth)))
        scores.append(
            (rng.integers(levels, size=len(truth)) + truth * (levels // 4)) / 1.5 / levels
        )
    return videos, scores


def by_scikit_learn(videos, scores):
    truth = np.concatenate([v.truth(len(s)) for v, s in zip(videos, scores, strict=True)])
    inside = np.concatenate([[v.anomalous] * len(s) for v, s in zip(videos, scores, strict=True)])
    score = np.concatenate(scores)
    wrong, right, _ = roc_curve(truth, score)
    along = np.arange(len(wrong))
    place = brentq(lambda t: np.interp(t, along, wrong + right) - 1, 0, along[-1])
    return [
        roc_auc_score(truth, score),
        roc_auc_score(truth[inside], score[inside]),
        average_precision_score(truth, score),
        np.interp(place, along, wrong),
        recall_score(~inside, score >= 0.5),
        recall_score(truth, score >= 0.5),
    ]


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 4, 1000]))
@settings(max_examples=25)
def test_every_metric_and_every_draw_equals_scikit_learns(seed, levels):
    videos, scores = random_set(seed, levels=levels)
    with patch.object(bootstrap, "DRAWS", 2):
        metrics = compute_metrics(videos, scores)
    assert [metrics[name] for name in NAMES] == pytest.approx(by_scikit_learn(videos, scores))
    fires = roc_auc_score(
        np.concatenate([videos[n].truth(len(scores[n])) for n in (1, 5)]),
        np.r_[scores[1], scores[5]],
    )
    assert metrics["auc_per_class"]["fire"] == pytest.approx(fires)
    drawn, table = [0, 0, 1, 3, 3, 4], tabulate(videos, scores)
    counts = [np.bincount(drawn, minlength=6)]
    [values] = weighted_metrics(
        table.truth, table.score, table.video, np.arange(6) % 2 == 1, counts
    )
    expected = by_scikit_learn([videos[n] for n in drawn], [scores[n] for n in drawn])
    assert values == pytest.approx(expected)


def test_binning_many_scores_hardly_moves_a_draw():
    videos, scores = random_set(0, levels=10**6, longest=20_000)
    table, anomalous = tabulate(videos, scores), np.arange(6) % 2 == 1
    [values] = weighted_metrics(table.truth, table.score, table.video, anomalous, [np.ones(6)])
    assert values == pytest.approx(by_scikit_learn(videos, scores), abs=2e-4)


def test_no_mistake_in_eight_videos_is_no_certainty():
    videos = [Video(str(n), None, "x" if n % 2 else "normal") for n in range(8)]
    bounds = compute_metrics(videos, [np.full(3, n % 2, float) for n in range(8)])["intervals"]
    assert bounds["false_alarm_rate"] == pytest.approx([0, 0.602], abs=1e-3)  # 0 of 4, exactly.
    assert bounds["auc"] == bounds["recall"] == pytest.approx([0.398, 1], abs=1e-3)


def test_intervals_come_from_videos_not_frames():
    videos, scores = random_set(1, count=40, levels=100)
    longer = [replace(v, events=tuple((9 * a, 9 * b) for a, b in v.events)) for v in videos]
    metrics = compute_metrics(videos, scores)
    low, high = metrics["intervals"]["auc"]
    assert 0.5 < low < metrics["auc"] < high < 1
    again = compute_metrics(longer, [x.repeat(9) for x in scores])
    assert again["intervals"]["auc"] == pytest.approx([low, high])


@given(st.integers(0, 10**6), st.sampled_from([0.002, 0.05]))
def test_calibration_puts_the_stated_rate_at_one_half(seed, rate):
    rng = np.random.default_rng(seed)
    normal = [np.float32(rng.random(rng.integers(200, 900)) / 4) for _ in range(25)]
    threshold = alarm_threshold(normal, rate)
    moved = [calibrate(x[:, None], threshold)[:, 0] for x in normal]
    assert rate - 0.002 < np.mean([(x >= 0.5).mean() for x in moved]) <= rate
    assert (np.diff(moved[0][np.argsort(normal[0])]) >= 0).all()
    assert alarm_threshold(normal[:3], rate) == 0.5


def test_an_event_starts_at_the_alarm_lasts_through_a_dip_and_is_no_blip():
    scores = np.array([0.45, 0.6, 0.42, 0.7, 0.3, 0.9, 0.1, 0.45, 0.45, 0.45])
    events = find_events(scores[:, None], np.arange(11) / 10, ["x"])
    assert events == [Event(1, 4, 0.1, 0.4, 0.7)]


@given(st.lists(st.sampled_from([0, 0.45, 0.6, 0.9]), min_size=1), st.integers(1, 9))
def test_events_do_not_depend_on_how_frames_arrive(scores, size):
    rows, edges, tracker = (
        np.array(scores)[:, None],
        np.arange(len(scores) + 1) / 10,
        EventTracker("x"),
    )
    changes = [
        change
        for n in range(0, len(rows), size)
        for change in tracker.add(n, rows[n : n + size], edges[n : n + size + 1])
    ] + tracker.close()
    assert [event for _, event in changes[1::2]] == find_events(rows, edges, "x")
    assert [kind for kind, _ in changes] == ["start", "end"] * (len(changes) // 2)


def test_no_event_lasts_through_a_gap_between_recordings():
    events = find_events(np.ones((4, 1)), np.array([0, 1, 3600, 3601, 3602]), ["x"])
    assert events == [Event(0, 2, 0, 3, 1), Event(2, 4, 3600, 3602, 1)]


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


@pytest.mark.parametrize(
    "name",
    ["v.csv", "events.json", "metrics.json", "scores/v.npy", "figures/roc.pdf", "report.html"],
)
def test_the_users_own_files_are_not_overwritten(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("frame,time,score,notes\n")
    with pytest.raises(InputError, match="not written by this command"):
        write_scores(tmp_path / "v.csv", SCORES[0], SCORES[0])
        write_events(tmp_path / "events.json", {})
        write_evaluation(tmp_path, {}, {"v": SCORES[0]})
    assert "notes" in (tmp_path / name).read_text()
