import pickle
import shutil

import jax
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from benchmarks.torch_i3d import i3d
from tests.helpers import caffe2_checkpoint
from vad_jax import InputError, load_i3d, save_i3d
from vad_jax.backbones import convert, load
from vad_jax.backbones.i3d import I3DBackbone
from vad_jax.backbones.load import full_name
from vad_jax.models import fold_batch_norm


def identify(loaded):
    return I3DBackbone(*loaded).digest


@pytest.fixture(scope="module")
def tensors(weights):
    return {name: value.numpy() for name, value in torch.load(weights).items()}


@pytest.fixture(scope="module")
def caffe2(weights):
    return caffe2_checkpoint(weights)


def test_every_container_gives_the_same_weights(weights, tensors, caffe2, tmp_path):
    save_file(tensors, tmp_path / "torch.safetensors")
    (tmp_path / "w.pkl").write_bytes(caffe2)
    save_i3d(tmp_path / "w.safetensors", *(backbone := load_i3d(weights)))
    for name in "w.pkl", "w.safetensors", "torch.safetensors":
        model, variables = loaded = load_i3d(tmp_path / name)
        assert model == backbone[0]
        assert jax.tree.all(jax.tree.map(np.array_equal, variables, backbone[1]))
        assert identify(loaded) == identify(backbone)
    assert identify((model.clone(mean=(0, 0, 0)), variables)) != identify(backbone)


def test_tuned_weights_are_saved_whole_or_refused(weights, tmp_path):
    model, variables = load_i3d(weights)
    tuned = jax.tree.map(lambda x: jax.numpy.asarray(x) + 1, variables)
    tuned["params"]["head"] = {"kernel": np.ones((2048, 3), "f4"), "bias": np.ones(3, "f4")}
    save_i3d(path := tmp_path / "tuned.safetensors", model.clone(mean=(1, 2, 3)), tuned)
    opened, found = load_i3d(path, logits=True)
    assert opened == model.clone(mean=(1, 2, 3), classes=3)
    assert jax.tree.all(jax.tree.map(np.array_equal, found, tuned))
    assert "head" not in load_i3d(path)[1]["params"]
    with pytest.raises(InputError, match="is missing"):
        save_i3d(path, model, fold_batch_norm(variables))
    with pytest.raises(InputError, match="must end in"):
        save_i3d(tmp_path / "tuned.pth", model, variables)


def test_a_link_into_a_hubs_cache_keeps_its_suffix(weights, tmp_path):
    (tmp_path / "w.pth").symlink_to(shutil.copy(weights, tmp_path / "blob"))
    assert identify(load_i3d(full_name(str(tmp_path / "w.pth")))) == identify(load_i3d(weights))


def test_the_kinetics_logits(weights, tensors, tmp_path):
    rival, clips = i3d(), np.random.default_rng(0).standard_normal((1, 8, 32, 32, 3), np.float32)
    rival.add_module("fc", torch.nn.Linear(2048, 400).requires_grad_(False))
    torch.save(rival.state_dict(), tmp_path / "w.pth")
    model, variables = load_i3d(tmp_path / "w.pth", logits=True)
    expected = rival(torch.from_numpy(clips).permute(0, 4, 1, 2, 3))
    np.testing.assert_allclose(jax.jit(model.apply)(variables, clips), expected, atol=1e-4)
    with pytest.raises(InputError, match="no layer for Kinetics"):
        load_i3d(weights, logits=True)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("layer2.1.bn2.bias", None, "is missing"),
        ("layer5.0.conv1.weight", np.zeros(1), "is unknown"),
        ("layer1.0.conv1.weight", np.zeros((64, 64, 1, 1, 1)), "has shape"),
        ("bn1.weight", np.full(64, np.nan), "holds values"),
    ],
)
def test_a_wrong_tensor_is_named(tensors, name, value, cause):
    changed = {k: v for k, v in (tensors | {name: value}).items() if v is not None}
    with pytest.raises(InputError, match=f"file: tensor {name} {cause}"):
        convert.from_kinetics(changed, "file")


def test_imagenet_kernels_are_spread_over_time(tensors, tmp_path):
    flat = {k: np.array(v.sum(2) if v.ndim == 5 else v, order="C") for k, v in tensors.items()}
    save_file(flat, tmp_path / "model.safetensors")
    model, variables = load_i3d(tmp_path / "model.safetensors")
    expected = flat["conv1.weight"].transpose(2, 3, 1, 0) / 5
    np.testing.assert_allclose(variables["params"]["conv1"]["kernel"], [expected] * 5)
    white = (1 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(model.normalise(np.full(3, 255, np.uint8)), white, rtol=1e-5)


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_loading_runs_no_code(suffix, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with (path := tmp_path / f"w{suffix}").open("wb") as file:
        (pickle.dump if suffix == ".pkl" else torch.save)({"blobs": Payload()}, file)
    with pytest.raises(InputError, match=path.name):
        load_i3d(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["w.pkl", "w.pth", "w.safetensors", "w.bin"])
@pytest.mark.parametrize("content", [b"", b"<html>"])
def test_a_damaged_file_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_i3d(tmp_path / name)


def test_a_download_is_cached_only_when_whole(server, caffe2, empty_cache, monkeypatch):
    folder, address = server
    monkeypatch.setitem(load.KINETICS, "kinetics", f"{address}/w.pkl")
    for content in None, caffe2[:5000]:
        if content:
            (folder / "w.pkl").write_bytes(content)
        with pytest.raises(
            InputError, match=rf"{address}/w\.pkl.*the file as the weights.*imagenet"
        ):
            load_i3d("kinetics")
        assert not list((empty_cache / "weights").iterdir())
    (folder / "w.pkl").write_bytes(caffe2)
    first = identify(load_i3d("kinetics"))
    (folder / "w.pkl").unlink()
    assert identify(load_i3d("kinetics")) == first
