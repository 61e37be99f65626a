import jax
import numpy as np
import pytest
import torch

from benchmarks.rival_eadn import TorchEADN, keras_eadn
from vad_jax.models import EADN, eadn

WINDOWS = np.random.default_rng(0).standard_normal((2, 5, 224, 224, 3), np.float32)


@pytest.fixture(scope="module")
def variables():
    fresh, rng = jax.jit(EADN().init)(jax.random.key(0), WINDOWS), np.random.default_rng(1)
    return jax.tree.map(lambda x: x + 0.1 * rng.random(x.shape, np.float32) * (x.ndim == 1), fresh)


def test_the_papers_size(variables):
    leaves = jax.tree.leaves(variables)
    assert sum(x.size for x in leaves) == 14_140_098
    assert round(sum(x.nbytes for x in leaves) / 2**20, 1) == 53.9


def test_table_2(variables, monkeypatch):
    shapes = []

    def spy(layer):
        return lambda *inputs: (y := layer(*inputs), shapes.append(y.shape[1:]))[0]

    for name in "convolve_by_two", "pool_by_two":
        monkeypatch.setattr(eadn, name, spy(getattr(eadn, name)))
    flat = eadn.FrameCNN().apply({"params": variables["params"]["cnn"]}, WINDOWS[0])
    assert shapes == [(112, 112, 64), (56, 56, 64), (28, 28, 64), (14, 14, 128), (7, 7, 128)]
    assert flat.shape == (5, 6272)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_outputs_equal_keras(variables, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    ours = jax.jit(EADN().apply)(variables, WINDOWS)
    np.testing.assert_allclose(ours, keras_eadn(variables)(WINDOWS), atol=1e-4)


def test_gradients_equal_pytorch(variables):
    rival = TorchEADN(variables)
    rival(torch.from_numpy(WINDOWS))[:, 0].sum().backward()
    gradient = jax.jit(jax.grad(lambda v: EADN().apply(v, WINDOWS)[:, 0].sum()))(variables)
    for n, conv in enumerate(rival.convs, start=1):
        expected = conv.weight.grad.permute(2, 3, 1, 0).numpy()
        error = gradient["params"]["cnn"][f"conv{n}_kernel"] - expected
        assert np.linalg.norm(error) < 1e-2 * np.linalg.norm(expected)  # Pools break ties apart.


@pytest.mark.parametrize("frames", [1, 8])
def test_any_number_of_frames_and_classes(frames):
    windows = np.zeros((3, frames, 224, 224, 3), np.float32)
    logits, variables = jax.eval_shape(EADN(14).init_with_output, jax.random.key(0), windows)
    assert logits.shape == (3, 14)
    assert sum(x.size for x in jax.tree.leaves(variables)) == 14_140_098 + 12 * 257
