"""Damaged copies of small files give a result or an `InputError`, and nothing else."""

import faulthandler
import os
import shutil

import numpy as np
import pytest

from tests import helpers
from vad_jax import Detector, InputError, load_i3d, save_i3d
from vad_jax.data.read import read_dataset
from vad_jax.data.record import Video
from vad_jax.data.stored import Features
from vad_jax.runs.settings import read_recipe, shipped

COUNT = int(os.environ.get("VAD_JAX_MUTATIONS", 6))  # Of each kind of file.


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 6)):
        # Headers and indexes lie at the ends.
        at = int(len(data) * rng.beta(0.3, 0.5)) % max(len(data), 1)
        span = slice(at, at + int(rng.choice([1, 4, 64])))
        pieces = [
            rng.bytes(len(data[span])),
            b"\xff" * len(data[span]),
            b"",
            data[span] * 3,
            b"9" * 9,
        ]
        data[span] = pieces[rng.integers(len(pieces))]
    return data[: rng.integers(len(data) + 1)] if rng.random() < 0.15 else data


def dataset(path):
    return [video.truth(video.frames or 100) for video in read_dataset(path)]


def sample(kind, root, weights):
    """A sound file, and the call that reads it."""
    frames, path = helpers.scene(12), root / f"v.{kind}"
    match kind:
        case "mp4" | "mkv" | "ts" | "h264" | "avi" | "webm":
            codec = {"avi": "mjpeg", "webm": "libvpx-vp9"}.get(kind, "libx264")
            return helpers.video(path, frames, codec=codec), lambda: helpers.decode(path)
        case "png" | "jpg" | "tif":
            helpers.frame_folder(root, frames[:2], f"{{}}.{kind}")
            return root / f"1.{kind}", lambda: helpers.decode(root)
        case "csv":
            path.write_text(
                'path,label,split,events,frames\n"a b.mp4",1,test,3-9,20\nc.mp4,0,train'
            )
            return path, lambda: dataset(path)
        case "annotation":
            return next(helpers.ucf_crime(root).glob("Temporal*")), lambda: dataset(root)
        case "m":
            return helpers.ucsd(root) / "Test/UCSDped2.m", lambda: dataset(root)
        case "mat":
            return next(helpers.avenue(root).rglob("*.mat")), lambda: dataset(root)
        case "yaml":
            return shutil.copyfile(shipped()["mil_paper"], path), lambda: read_recipe(path).check()
        case "npy" | "txt":
            (np.save if kind == "npy" else np.savetxt)(path, np.ones((3, 4)))
            videos = [Video("v", root / "absent.mp4", "normal")]
            return path, lambda: Features([root], videos).of(videos)[0][0].load()
        case "pkl":
            path.write_bytes(helpers.caffe2_checkpoint(weights))
        case "safetensors":
            save_i3d(path, *load_i3d(weights))
        case "pth":
            shutil.copyfile(weights, path)
    return path, lambda: load_i3d(path)


def refusals(path, read):
    read()  # The sound file opens, so a refusal comes from the damage.
    sound, refused = path.read_bytes(), 0
    for seed in range(COUNT):
        path.write_bytes(mutate(sound, np.random.default_rng([seed, len(path.suffix)])))
        faulthandler.dump_traceback_later(30, exit=True, file=2)  # A hang ends the tests.
        try:
            read()
        except InputError:
            refused += 1
        finally:
            faulthandler.cancel_dump_traceback_later()
    return refused


KINDS = "mp4 mkv ts h264 avi webm png jpg tif csv annotation m mat yaml npy txt pkl safetensors pth"


@pytest.mark.parametrize("kind", KINDS.split())
def test_a_damaged_file(kind, weights, tmp_path):
    assert refusals(*sample(kind, tmp_path, weights)) > 0


@pytest.mark.parametrize("name", ["config.yaml", "model.safetensors"])
def test_a_damaged_run(name, bags, tmp_path):
    data = ["--data", bags / "bags.csv", "--features", bags / "features"]
    helpers.cli("train", "mil", *data, "--steps=1", "--out", tmp_path)
    assert refusals(tmp_path / name, lambda: Detector.load(tmp_path)) > 0
