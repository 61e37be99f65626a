from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from benchmarks.torch_i3d import i3d
from tests.helpers import distance
from vad_jax.backbones.convert import from_kinetics
from vad_jax.models import I3DResNet50, fold_batch_norm
from vad_jax.models.kernels.convolution import Method, convolve, max_pool

CLIPS = np.random.default_rng(0).standard_normal((2, 16, 64, 72, 3), np.float32)


def converted(rival):
    return from_kinetics({k: v.numpy().copy() for k, v in rival.state_dict().items()}, "seeded")


def test_parameter_count():
    shapes = jax.eval_shape(I3DResNet50().init, jax.random.key(0), CLIPS)
    assert sum(x.size for x in jax.tree.leaves(shapes["params"])) == 27_223_872


@pytest.mark.parametrize("non_local", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_both_forms_equal_pytorch(non_local):
    rival = i3d(non_local)
    expected = rival(torch.from_numpy(CLIPS).permute(0, 4, 1, 2, 3)).numpy()
    model, variables = converted(rival)
    shapes = jax.eval_shape(model.init, jax.random.key(0), CLIPS)
    assert jax.tree.map(np.shape, variables) == jax.tree.map(np.shape, shapes)
    assert distance(jax.jit(model.apply)(variables, CLIPS), expected) < 1e-5
    for dtype, tolerance in (jnp.float32, 1e-5), (jnp.bfloat16, 1e-2):
        folded = jax.jit(model.clone(folded=True, dtype=dtype).apply)
        assert distance(folded(fold_batch_norm(variables), CLIPS), expected) < tolerance


def test_training_uses_and_updates_batch_statistics_as_pytorch_does():
    model, variables = converted(rival := i3d())
    expected = rival.train()(torch.from_numpy(CLIPS).permute(0, 4, 1, 2, 3)).numpy()
    step = jax.jit(lambda v: model.apply(v, CLIPS, train=True, mutable="batch_stats"))
    features, updated = step(variables)
    assert distance(features, expected) < 1e-3
    mean = updated["batch_stats"]["conv1"]["norm"]["mean"]
    np.testing.assert_allclose(mean, rival.bn1.running_mean, atol=1e-5)


@pytest.mark.parametrize("time", [1, 2, 5])
@pytest.mark.parametrize(
    ("size", "strides"),
    [
        ((5, 7, 7), (2, 2, 2)),
        ((3, 1, 1), (1, 1, 1)),
        ((1, 3, 3), (1, 2, 2)),
        ((1, 1, 1), (1, 2, 2)),
    ],
)
def test_every_method_equals_pytorch(size, strides, time):
    x, kernel = (
        CLIPS[:, :time, : 7 + time, :10],
        np.float32(np.random.default_rng(1).random((*size, 3, 4))),
    )
    expected = torch.conv3d(
        torch.tensor(x).permute(0, 4, 1, 2, 3),
        torch.tensor(kernel).permute(4, 3, 0, 1, 2),
        stride=strides,
        padding=[n // 2 for n in size],
    ).permute(0, 2, 3, 4, 1)
    for method in get_args(Method):
        ours = jax.jit(lambda x, method=method: convolve(x, kernel, strides, method))(x)
        np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=1e-4)


def test_max_pool_equals_pytorch():
    x = CLIPS[:, :5, :10, :11]
    expected = torch.max_pool3d(torch.tensor(x).permute(0, 4, 1, 2, 3), (2, 3, 3), 2)
    assert np.array_equal(max_pool(x, (2, 3, 3), (2, 2, 2)), expected.permute(0, 2, 3, 4, 1))
