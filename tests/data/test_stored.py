from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vad_jax import InputError
from vad_jax.data.record import Video
from vad_jax.data.stored import Features, frames_per_clip, spread
from vad_jax.recipes.mil import MILRecipe

CROPS = {n: np.random.default_rng(n).random((n, 10, 6), np.float32) for n in (10, 7)}


def find(folder, *names, frames=None, crop_axis=None):
    videos = [Video(n, folder / "videos" / f"{n}.mp4", "normal", frames=frames) for n in names]
    return Features([folder], videos, crop_axis).of(videos)[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda path, x: np.save(f"{path}_i3d.npy", x),
        lambda path, x: np.save(f"{path}_i3d.npy", x.swapaxes(0, 1)),
        lambda path, x: [np.save(f"{path}__{n}.npy", x[:, n].astype("f2")) for n in range(10)],
        lambda path, x: np.save(f"{path}.mp4.npy", x.mean(1)),
        lambda path, x: np.savetxt(f"{path}_C.txt", x.mean(1)),
    ],
)
def test_other_tools_layouts(save, tmp_path):
    for count, crops in CROPS.items():
        save(tmp_path / f"v{count}", crops)
    for stored, crops in zip(find(tmp_path, "Abuse/v10", "v7"), CROPS.values(), strict=True):
        np.testing.assert_allclose(stored.load()[:, 0], crops.mean(1), atol=1e-3)
        if (each := stored.load(mean=False)).shape[1] > 1:
            np.testing.assert_allclose(each, crops, atol=1e-3)
        assert (stored.rows, stored.pooled) == (len(crops), False)


def test_folders_tell_files_apart(tmp_path):
    for value, folder in enumerate("xy"):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", np.full((32, 2), float(value)))
    found = find(tmp_path, "y/a", "x/a")
    assert [(stored.load().max(), stored.pooled) for stored in found] == [(1, True), (0, True)]
    with pytest.raises(InputError, match="both match"):
        find(tmp_path, "z/a")
    with pytest.raises(InputError, match="matches both"):
        find(tmp_path / "x", "x/a", "y/a")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((0, 4)), "expected floats"),
        (np.zeros((5, 3)), "3 channels"),
        (np.full((5, 4), np.nan), "NaN"),
        (np.array([[None]]), "not a readable array"),
    ],
)
def test_a_bad_file_is_named(array, message, tmp_path):
    np.save(tmp_path / "good.npy", np.ones((5, 4))), np.save(tmp_path / "bad.npy", array)
    with pytest.raises(InputError, match=rf"bad\.npy.*{message}"):
        find(tmp_path, "good", "bad")[1].load()
    with pytest.raises(InputError, match=r"for x\n.*for y"):
        find(tmp_path, "good", "x", "y")


def test_every_faulty_file_is_listed_at_once(tmp_path):
    arrays = {"wide": np.ones((5, 9)), "nan": np.full((5, 4), np.nan), "long": np.ones((50, 4))}
    for name, array in (arrays | {"good": np.ones((5, 4))}).items():
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "empty.npy").touch()
    with pytest.raises(InputError) as error:
        find(tmp_path, *arrays, "good", "empty", "absent", frames=80)
    lines = str(error.value).splitlines()
    assert len(lines) == 5
    for part in "9 channels", "NaN", "do not fit the 80", "empty.npy: not a", "for absent":
        assert sum(part in line for line in lines) == 1


def test_a_setting_settles_a_shape_that_no_other_file_does(tmp_path):
    np.save(tmp_path / "a.npy", CROPS[10])
    with pytest.raises(InputError, match="`crop_axis` 0"):
        find(tmp_path, "a")
    for axis in 0, 1:
        [stored] = find(tmp_path, "a", crop_axis=axis)
        np.testing.assert_allclose(stored.load()[:, 0], CROPS[10].mean(axis))


def test_an_accent_matches_however_it_is_spelt(tmp_path):
    np.save(tmp_path / "cafe\u0301.npy", np.ones((5, 4)))
    assert find(tmp_path, "caf\u00e9")[0].rows == 5


@given(st.integers(1, 5000), st.integers(1, 40), st.integers(-1, 1))
def test_every_frame_gets_one_score_from_segments_or_clips(frames, segments, spare):
    scores = spread(np.arange(segments), frames)
    assert len(scores) == frames and (np.diff(scores) >= 0).all()
    assert frames < segments or set(scores) == set(range(segments))
    counts = frames_per_clip(max(1, frames // 16 + spare), frames)
    assert counts.sum() == frames and counts.min() >= 0


@given(st.integers(1, 150), st.integers(1, 40))
def test_every_clip_lands_in_a_segment_in_order(clips, segments):
    shares = MILRecipe(segments=segments).pool(np.eye(clips)[:, None])[:, 0]
    np.testing.assert_allclose(shares.sum(1), np.ones(segments))
    assert shares.any(0).all()
    assert (np.diff(shares.argmax(1)) >= 0).all()


def test_streams_are_pooled_then_scaled_then_joined():
    folders = [np.array([[6.0, 0], [0, 8]]), np.zeros((3, 1)), np.array([[9.0]])]
    rows = MILRecipe(segments=1).rows([x[:, None] for x in folders], pooled=True)
    np.testing.assert_allclose(rows, [[0.6, 0.8, 0, 1]])


def test_training_videos_may_be_pooled_where_test_videos_are_not(tmp_path):
    videos = [
        Video(split, tmp_path / "absent", "normal", split, frames=80) for split in ("train", "test")
    ]
    np.save(tmp_path / "train.npy", np.ones((10, 32, 4)))
    np.save(tmp_path / "test.npy", np.ones((5, 10, 4)))
    [found] = Features([tmp_path], videos).of(videos)
    assert [(stored.rows, stored.pooled) for stored in found] == [(32, True), (5, False)]


@pytest.mark.parametrize("ending", ["_rgb", "_x264_pred", "-feat", ".clip", "_rgb__0"])
@pytest.mark.parametrize("span", [1, 8, 16, 64])
def test_the_set_settles_the_ending_and_the_frames_per_row(ending, span, tmp_path):
    counts = {"a": 640, "a_b": 1001, "c": 130}
    videos = [Video(x, tmp_path / "absent", "normal", frames=n) for x, n in counts.items()]
    for name, frames in counts.items():
        np.save(tmp_path / f"{name}{ending}.npy", np.ones((frames // span, 2)))
    [found] = Features([tmp_path], videos).of(videos)
    assert [(x.rows, x.span) for x in found] == [(n // span, span) for n in counts.values()]


def test_two_endings_are_not_chosen_between(tmp_path):
    for name in "a_rgb", "a_flow":
        np.save(tmp_path / name, np.ones((5, 2)))
    with pytest.raises(InputError, match="both match a"):
        find(tmp_path, "a")


def test_videos_of_one_name_are_matched_in_linear_work(tmp_path, monkeypatch):
    for day in range(200):
        (tmp_path / f"rgb/{day}").mkdir(parents=True)
        np.save(tmp_path / f"rgb/{day}/video.npy", np.full((32, 2), float(day)))
    videos = [Video(f"{day}/video", tmp_path / f"{day}/video.mp4", "normal") for day in range(200)]
    looks, exists = [], Path.exists
    monkeypatch.setattr(Path, "exists", lambda path: looks.append(path) or exists(path))
    [found] = Features([tmp_path], videos).of(videos)
    assert [x.load().max() for x in found] == list(range(200))
    assert len(looks) < 5 * len(videos)


def test_a_long_video_is_read_in_parts(tmp_path):
    np.save(tmp_path / "a.npy", crops := np.random.default_rng(0).random((5, 1300, 2), np.float32))
    np.testing.assert_allclose(find(tmp_path, "a")[0].load()[:, 0], crops.mean(0), 1e-6)
