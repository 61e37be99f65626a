import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vad_jax import InputError
from vad_jax.datasets.record import Video
from vad_jax.features.segments import join, segment_means
from vad_jax.features.stored import find_features

CROPS = {n: np.random.default_rng(n).random((n, 10, 6), np.float32) for n in (10, 7)}


def find(folder, *names):
    return find_features(
        folder, [Video(n, folder / "videos" / f"{n}.mp4", "normal") for n in names]
    )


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
        np.testing.assert_allclose(stored.load(), crops.mean(1), atol=1e-3)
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


@given(st.integers(1, 150), st.integers(1, 40))
def test_every_clip_lands_in_a_segment_in_order(clips, segments):
    shares = segment_means(np.eye(clips), segments)
    np.testing.assert_allclose(shares.sum(1), np.ones(segments))
    assert shares.any(0).all()
    assert (np.diff(shares.argmax(1)) >= 0).all()


def test_streams_are_pooled_then_scaled_then_joined():
    rows = join([np.array([[6.0, 0], [0, 8]]), np.zeros((3, 1)), np.array([[9.0]])], 1)
    np.testing.assert_allclose(rows, [[0.6, 0.8, 0, 1]])
