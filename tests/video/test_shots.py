import json
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from tests.helpers import cli, frame_folder, noise, video
from vad_jax.video import shots


def scene(count, level, seed=0):
    return noise(count, seed, (64, 64)) // 8 + np.uint8(level)


def test_histograms_equal_numpys():
    frames = noise(2, size=(64, 64))
    expected, _ = np.histogram(frames[1, 16:32, 48:, 2], 16, (0, 256))
    assert np.array_equal(shots.block_histograms(frames)[1, 7, 2], expected)


def test_differences_by_hand():
    frames = np.zeros((3, 64, 64, 3), np.uint8)
    frames[1], frames[2, :8, :16, 0] = 255, 255
    black, white, spot = np.asarray(shots.block_histograms(frames))
    assert shots.difference(black, white) == pytest.approx(1)
    assert shots.difference(black, spot) == pytest.approx((128**2 / 384 + 128) / 20 / (6 * 256))


def test_a_short_shot_joins_the_one_before_it():
    differences = np.zeros(199)
    differences[[49, 86, 124, 189]] = 1  # Shots of 50, 37, 38, 65 and 10 frames.
    assert shots.shot_starts(differences, 0.5) == [0, 87, 125]


def test_static_and_dynamic_keyframes():
    frames = scene(9, 40)
    assert shots.choose_keyframe(np.asarray(shots.block_histograms(frames)), 0.1) == (4, False)
    frames[7, :32] = 200
    assert shots.choose_keyframe(np.asarray(shots.block_histograms(frames)), 0.1) == (7, True)


@pytest.mark.parametrize("count", [1, 700])
def test_a_fixed_camera_gives_one_shot_that_keyframes_cover(count, tmp_path):
    [(_, found, _)] = shots.find_shots([video(tmp_path / "v.mp4", scene(count, 90))])
    [shot] = found.shots
    assert shot.span == (0, count)
    for keyframe, (start, end) in zip(shot.keyframes, pairwise(shot.stretches), strict=True):
        assert start <= keyframe < end <= start + shots.STRETCH


@pytest.mark.parametrize("rate", [10, 60])
def test_the_command_numbers_the_sources_own_frames(rate, tmp_path):
    frames = np.concatenate([scene(41, 20), scene(70, 200), scene(45, 110)])
    cli("shots", video(tmp_path / "v.mp4", frames, rate), "--out", tmp_path / "out")
    found = json.loads((tmp_path / "out/shots.json").read_text())
    assert [(s["start_frame"], s["end_frame"]) for s in found] == [(1, 41), (42, 111), (112, 156)]
    assert [len(shot["keyframes"]) for shot in found] == [1, 2, 1]
    for number in (n for shot in found for n in shot["keyframes"]):
        picture = Image.open(tmp_path / f"out/keyframes/frame{number:07}.jpg")
        assert np.mean(picture) == pytest.approx(frames[number - 1].mean(), abs=2)
    assert Image.open(tmp_path / "out/differences.png").width > 1000


def test_keyframes_never_replace_their_source(tmp_path):
    source = frame_folder(tmp_path / "keyframes", scene(3, 20), "frame{:07}.jpg")
    with pytest.raises(SystemExit, match="would overwrite"):
        cli("shots", source, "--out", tmp_path)
    assert len(list(source.iterdir())) == 3
