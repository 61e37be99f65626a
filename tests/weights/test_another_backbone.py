"""The architecture page's backbone, through the product."""

import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

from benchmarks.torch_i3d import ten_crops
from tests.helpers import cli, distance, noise, video
from vad_jax import Detector, FeatureExtractor, InputError
from vad_jax.weights import load
from vad_jax.weights.formats import write_safetensors

CLIPS = noise(32, size=(256, 340)).reshape(2, 16, 256, 340, 3)


@pytest.fixture
def patches(monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    monkeypatch.setattr(load, "CONVERTERS", (names["convert"], *load.CONVERTERS))
    variables = jax.jit(names["Patches"]().init)(jax.random.key(0), np.ones((1, 4, 16, 16, 3)))
    write_safetensors(path := tmp_path / "patches.safetensors", variables, {})
    return path


def test_it_sees_the_same_ten_crops(patches):
    model, variables = load.load_backbone(patches)
    crops = ten_crops(torch.from_numpy(CLIPS)).permute(0, 2, 3, 4, 1).numpy()
    expected = model.apply(variables, (57.375 * crops + 114.75) / 255).reshape(2, 10, 8)
    assert distance(FeatureExtractor(patches, batch_size=2)(CLIPS), expected) < 1e-5
    assert distance(FeatureExtractor((model, variables), "center")(CLIPS), expected[:, 4:5]) < 1e-5
    with pytest.raises(InputError, match="choose ten or center"):
        FeatureExtractor(patches, "dense")
    assert load.identify((model.clone(dtype="float16"), variables)) != load.identify(
        (model, variables)
    )


def test_its_run_travels_and_watch_has_a_threshold_of_its_own(patches, tmp_path):
    """Each of the 32 segments averages two clips, which dulls a peak that `watch` sees whole."""
    levels = np.repeat(np.uint8([20] * 62 + [200, 20]), 16)[:, None, None, None]
    for name, frames in ("normal/a", levels), ("normal/b", levels), ("glare/a", levels[-32:-16]):
        video(tmp_path / f"data/train/{name}.mp4", np.tile(frames, (1, 8, 8, 3)))
    settings = ["--weights", patches, "--crops=center", "--standardise", "--validation=0.5"]
    settings += ["--steps=100", "--learning-rate=0.01", "--batch=2"]
    cli("train", "mil_paper", "--data", tmp_path / "data", *settings, "--out", tmp_path / "run")
    patches.unlink()
    detector = Detector.load(shutil.move(tmp_path / "run", tmp_path / "moved"))
    [peak] = detector.watch(video(tmp_path / "v.mp4", np.tile(levels[-32:-16], (1, 8, 8, 3))))
    assert 0.49 < peak.scores.max() < 0.5  # The validation video's own highest clip.
    validation = json.loads((tmp_path / "moved/validation.json").read_text())
    assert validation["live_threshold"] > validation["threshold"]
