import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, noise, video
from vad_jax import Detector
from vad_jax.models.eadn import normalise
from vad_jax.recipes.eadn import EADNRecipe, network
from vad_jax.runs import window_scorer
from vad_jax.runs.windows import choose_frames
from vad_jax.training.step import sample
from vad_jax.video.decode import read_frames
from vad_jax.video.pixels import to_pixels
from vad_jax.video.shots import find_shots

COLOURS = {"fire": (200, 0, 0), "flood": (0, 0, 200)}


def footage(label, count=24):
    frames = noise(count) // 5
    frames[8:16] += np.array(COLOURS.get(label, 0), np.uint8)
    return frames


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("eadn"), ["path,label,split,events"]
    for split in "train", "test":
        for label in "normal", *COLOURS:
            video(root / split / f"{label}.mp4", footage(label))
            rows.append(f"{split}/{label}.mp4,{label},{split},{'9-16' * (label in COLOURS)}")
    (root / "m.csv").write_text("\n".join(rows))
    settings = ["--labels", "classes", "--steps", 40, "--batch", 4, "--frames", 3]
    cli("train", "eadn", "--data", root / "m.csv", "--out", root / "run", *settings)
    return root / "run"


def alone(run, source, centres):
    """The scores of windows that are each run through the whole network."""
    variables = Detector.load(run).run.variables
    frames = np.stack([to_pixels(frame, (224, 224)) for frame, _, _ in read_frames(source)])
    windows = frames[np.clip(np.add.outer(centres, [-1, 0, 1]), 0, len(frames) - 1)]
    return (
        1 - jax.nn.softmax(jax.jit(network(variables).apply)(variables, normalise(windows)))[:, 0]
    )


def test_it_learns_and_events_name_their_class(run, tmp_path):
    cli("eval", run)
    assert json.loads((run / "metrics.json").read_text())["auc"] > 0.95
    cli("score", run, run.parent / "test", "--out", tmp_path)
    events = json.loads((tmp_path / "events.json").read_text())
    assert [(event["video"], event["label"]) for event in events] == [(x, x) for x in COLOURS]


@pytest.mark.parametrize(("count", "rate"), [(1, 30), (37, 30)])
def test_dense_scores_equal_each_window_alone_and_embed_each_frame_once(
    run, count, rate, tmp_path, monkeypatch
):
    monkeypatch.setattr(window_scorer, "WINDOWS", 8)
    source, detector = video(tmp_path / "v.mp4", footage("fire", count), rate), Detector.load(run)
    start, clips = detector.scorer._embed.start, []
    detector.scorer._embed.start = lambda rows: (clips.extend(rows), start(rows))[1]
    np.testing.assert_allclose(
        detector.score(source).scores, alone(run, source, range(count)), atol=1e-5
    )
    assert len(clips) == -(-count // 16)


def test_keyframe_mode_spreads_each_keyframes_score(run, tmp_path):
    source = video(tmp_path / "v.mp4", footage("fire", 80))
    [(_, found, _)] = find_shots([source])
    lengths = np.concatenate([np.diff(shot.stretches) for shot in found.shots])
    expected = np.repeat(alone(run, source, found.keyframes), lengths)
    np.testing.assert_allclose(
        Detector.load(run, "keyframe").score(source).scores, expected, atol=1e-5
    )
    with pytest.raises(SystemExit, match="needs another output folder"):
        cli("eval", run, "--mode", "keyframe")


@given(st.integers(1, 300), st.integers(0, 300), st.integers(0, 40), st.integers(4, 64))
def test_chosen_frames_are_capped_and_miss_no_event(count, start, length, cap):
    truth, keyframes = np.zeros(count, bool), list(range(0, count, 60))
    truth[start : start + length] = True
    chosen = choose_frames(keyframes, truth, cap, seed=count)
    assert len(set(chosen)) == len(chosen) == min(count, cap)
    assert set(truth[chosen]) == set(truth)
    assert set(keyframes) <= set(chosen) or 2 * len(keyframes) > cap


def test_batches_are_balanced():
    labels = np.repeat([0, 1, 2], [500, 50, 5])
    drawn = labels[[sample(EADNRecipe(batch=3), labels, n) for n in range(1000)]]
    np.testing.assert_allclose(
        np.bincount(drawn.ravel()) / drawn.size, [0.5, 0.25, 0.25], atol=0.03
    )
    assert np.bincount(labels[sample(EADNRecipe(), labels, 0)[:, 0]]).tolist() == [4, 2, 2]
