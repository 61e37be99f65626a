"""A backbone from outside the package: 8 frames at stride 4, of 112×112 pixels."""

import json
import shutil
import tracemalloc
from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pytest
import torch

import vad_jax
from benchmarks.torch_i3d import ten_crops
from tests.helpers import cli, distance, finish, noise, spawn, video
from vad_jax import Detector, FeatureExtractor, InputError
from vad_jax.backbones.load import load_backbone
from vad_jax.user_code import import_object

# Unit length hides brightness from a network without biases, which would leave only rounding to
# tell grey clips apart. So these differ in colour.
BLUE, RED = np.uint8([20, 40, 200]), np.uint8([200, 40, 20])


@pytest.fixture(scope="module")
def backbone(own):
    return import_object(f"{own}/tubes.py:backbone")


def coloured(*colours):
    """A clip of each colour."""
    return np.tile(np.repeat(colours, 32, axis=0)[:, None, None], (1, 8, 8, 1))


def test_it_gets_its_own_clips(backbone, tmp_path):
    frames = noise(70, size=(112, 112))
    [file] = vad_jax.extract(video(tmp_path / "v.mp4", frames), tmp_path, backbone, "center")
    clips = frames[np.minimum(np.arange(0, 96, 4), 69)].reshape(3, 8, 112, 112, 3)
    expected = backbone.module.apply(backbone.variables, clips / 255)
    assert distance(np.load(file), expected[:, None]) < 1e-5
    assert json.loads((tmp_path / "v.json").read_text())["frames_per_clip"] == [32, 32, 6]
    assert FeatureExtractor(backbone)(clips).shape == (3, 2, 16)
    with pytest.raises(InputError, match=r"uint8 \[n, 8, 112, 112, 3\]"):
        FeatureExtractor(backbone)(clips[:, :4])


def test_it_can_have_i3ds_ten_crops(backbone):
    clips = noise(32, size=(256, 340)).reshape(2, 16, 256, 340, 3)
    geometry = {"frames": 16, "size": (256, 340), "crop": 224}
    like_i3d = replace(backbone, **geometry, mean=(114.75,) * 3, std=(57.375,) * 3)
    crops = ten_crops(torch.from_numpy(clips)).permute(0, 2, 3, 4, 1).numpy()
    expected = backbone.module.apply(backbone.variables, crops).reshape(2, 10, 16)
    assert distance(FeatureExtractor(like_i3d, batch_size=2)(clips), expected) < 1e-5
    assert distance(FeatureExtractor(like_i3d, "center")(clips), expected[:, 4:5]) < 1e-5
    with pytest.raises(InputError, match="choose ten or center"):
        FeatureExtractor(like_i3d, "dense")


def test_all_that_changes_its_features_changes_its_digest_and_is_saved(backbone, tmp_path):
    changes = [{"stride": 2}, {"size": (96, 112)}, {"crop": 96}, {"mean": (1, 2, 3)}]
    changes += [{"variables": jax.tree.map(lambda x: x + 1, backbone.variables)}]
    changes += [{}]
    versions = [replace(backbone, **change) for change in changes]
    assert len({x.digest for x in versions}) == len(versions)
    for version in versions:
        version.save(tmp_path / "b.safetensors")
        assert load_backbone(tmp_path / "b.safetensors").digest == version.digest
    with pytest.raises(InputError, match="kernel_init cannot be stored"):
        unsavable = nn.Dense(3, kernel_init=nn.initializers.ones)
        replace(backbone, module=unsavable).save(tmp_path / "b.safetensors")


def test_editing_the_modules_code_changes_its_digest(own, tmp_path):
    (tmp_path / "tubes.py").write_text((own / "tubes.py").read_text().replace(".mean(", ".max("))
    edited, original = (import_object(f"{x}/tubes.py:backbone") for x in (tmp_path, own))
    assert edited.settings() == original.settings() and edited.digest != original.digest


def test_its_run_travels_and_watch_has_a_threshold_of_its_own(backbone, tmp_path, empty_cache):
    """Each of the 32 segments averages two clips, which dulls a peak that `watch` sees whole."""
    normal = coloured(*[BLUE] * 62, RED, BLUE)
    for name, frames in ("normal/a", normal), ("normal/b", normal), ("fire/a", coloured(RED)):
        video(tmp_path / f"data/train/{name}.mp4", frames)
    settings = {"weights": backbone, "crops": "center", "validation": 0.5}
    settings |= {"steps": 100, "learning_rate": 0.01, "batch": 2}
    run = vad_jax.train("mil_paper", tmp_path / "data", tmp_path / "run", **settings)
    shutil.rmtree(empty_cache)
    detector = Detector.load(shutil.move(run, tmp_path / "moved"))
    [peak] = detector.watch(video(tmp_path / "v.mp4", coloured(RED)))
    assert 0.49 < peak.scores.max() < 0.5  # The validation video's own highest clip.
    assert run.thresholds["live_threshold"] > run.thresholds["threshold"]
    blue, red = detector.score(coloured(BLUE, RED)).scores.reshape(2, 32)
    assert red.min() > blue.max()


@pytest.mark.slow
def test_from_the_command_line_a_run_names_the_class_that_it_needs(own, tmp_path):
    video(tmp_path / "data/train/normal/a.mp4", coloured(BLUE))
    source = video(tmp_path / "data/train/fire/a.mp4", coloured(RED))
    reference, run = f"{own}/tubes.py:backbone", tmp_path / "run"
    cli("train", "mil", "--data", tmp_path / "data", "--weights", reference, "--out", run)
    score = ["score", run, source, "--out", tmp_path / "out"]
    assert "needs the class tubes:Tubes" in finish(spawn(*score), status=1)[0]
    assert "with 1 event" in finish(spawn(*score, "--backbone", reference))[0]


def test_a_long_videos_features_are_never_all_in_memory(tmp_path):
    class Wide(nn.Module):
        def __call__(self, clips):
            return clips.mean((1, 2, 3, 4))[:, None] + np.zeros(50_000)

    backbone = vad_jax.Backbone(Wide(), {}, frames=1, size=(8, 8))
    source = video(tmp_path / "v.mp4", noise(400, size=(8, 8)))
    tracemalloc.start()
    [file] = vad_jax.extract(source, tmp_path, backbone, "center")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.load(file).shape == (400, 1, 50_000) and peak < file.stat().st_size / 4
