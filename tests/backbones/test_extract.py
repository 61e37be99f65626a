import json

import jax
import numpy as np
import pytest
import torch

from benchmarks import torch_i3d
from tests.helpers import cli, distance, noise, python, video
from vad_jax import FeatureExtractor, InputError

CLIP = noise(16, size=(256, 340))[None]


@pytest.fixture(scope="module")
def expected():
    return torch_i3d.i3d()(torch_i3d.ten_crops(torch.from_numpy(CLIP))).numpy()[None]


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_ten_crops_are_exact(weights, expected, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    features = FeatureExtractor(weights, batch_size=1)(CLIP)
    assert (features.shape, features.dtype) == ((1, 10, 2048), np.float32)
    assert distance(features, expected) < 1e-5


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_the_centre_crop(weights, expected, precision, tolerance):
    extract = FeatureExtractor(weights, "center", precision)
    assert distance(extract(CLIP), expected[:, 4:5]) < tolerance
    assert extract(CLIP[:0]).shape == (0, 1, 2048)
    with pytest.raises(InputError, match="uint8"):
        extract(CLIP / 255)


@pytest.mark.slow
def test_dense_pools_windows_of_the_whole_frame(weights):
    views = torch.from_numpy(np.concatenate([CLIP, CLIP[:, :, :, ::-1]]))
    maps = torch_i3d.i3d()[:-2](((views - 114.75) / 57.375).permute(0, 4, 1, 2, 3)).numpy()
    cells = [(0, 0), (0, 4), (1, 0), (1, 4), (0, 2)]
    windows = [m[:, :, y : y + 7, x : x + 7].mean((1, 2, 3)) for m in maps for y, x in cells]
    assert distance(FeatureExtractor(weights, "dense")(CLIP)[0], np.array(windows)) < 1e-5


def test_a_second_run_redoes_only_what_is_outdated(weights, tmp_path, capsys):
    def extract(crops="center"):
        cli("extract", tmp_path / "in", "--out", out, "--weights", weights, "--crops", crops)
        return capsys.readouterr().out.split(" videos")[0]

    out = tmp_path / "out"
    video(tmp_path / "in/a.mp4", noise(9), rate=15), video(tmp_path / "in/x/b.mp4", noise(3))
    assert extract() == "extracted 2 of 2"
    assert np.load(out / "a.npy").shape == (2, 1, 2048)
    sidecar = json.loads((out / "a.json").read_text())
    assert (sidecar["frames"], sidecar["frames_per_clip"]) == (9, [8, 1])
    assert extract() == "extracted 0 of 2"
    video(tmp_path / "in/a.mp4", noise(2))
    assert extract() == "extracted 1 of 2"
    assert extract("dense") == "extracted 2 of 2"
    assert {p.name for p in out.rglob("*")} == {"a.npy", "a.json", "x", "b.npy", "b.json"}
    (out / "a.json").unlink()
    with pytest.raises(SystemExit, match=r"a\.npy: not written by this command"):
        extract()


def test_videos_of_any_size_and_length_compile_the_network_once(weights, tmp_path, caplog):
    for n, (count, size) in enumerate([(3, (48, 64)), (40, (300, 400)), (17, (31, 20))]):
        video(tmp_path / f"in/{n}.mp4", noise(count, size=size))
    jax.clear_caches()
    with jax.log_compiles():
        cli("extract", tmp_path / "in", "--weights", weights, "--crops=center", "--out", tmp_path)
        FeatureExtractor(weights, "center")(CLIP)
    assert sum("Finished XLA compilation" in line for line in caplog.messages) == 1


@pytest.mark.slow
def test_three_devices_and_no_tensorflow_give_the_same_features(weights, tmp_path):
    for n, count in enumerate([20, 3, 17]):
        video(tmp_path / f"in/{n}.mp4", noise(count, n))
    words = ["extract", tmp_path / "in", "--weights", weights, "--crops", "center", "--out"]
    cli(*words, tmp_path / "one")
    code = "import sys; sys.modules['tensorflow'] = None; import vad_jax.__main__"
    python(code, *words, tmp_path / "three", JAX_NUM_CPU_DEVICES="3")
    for n in range(3):
        assert distance(*(np.load(tmp_path / f"{d}/{n}.npy") for d in ("one", "three"))) < 1e-5
