"""The networks and losses inside somebody else's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import python
from vad_jax.models import EADN, I3DResNet50, MILScorer, losses

RNG = np.random.default_rng(0)


MODELS = pytest.mark.parametrize(
    ("model", "shape"),
    [
        (MILScorer(), (2, 5, 12)),
        pytest.param(EADN(), (2, 2, 224, 224, 3), marks=pytest.mark.slow),
        pytest.param(I3DResNet50(), (2, 8, 33, 50, 3), marks=pytest.mark.slow),
    ],
    ids=["scorer", "eadn", "i3d"],
)


@MODELS
def test_through_the_nnx_bridge(model, shape):
    # Flax 0.12.12's own NNX fails to import beside jax 0.12.2.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    x = RNG.standard_normal(shape, np.float32)
    bridged = nnx.bridge.ToNNX(model, rngs=nnx.Rngs(0)).lazy_init(x)
    variables = nnx.bridge.variables.nnx_attrs_to_linen_vars(
        {k: v for k, v in vars(bridged).items() if isinstance(v, dict | nnx.Variable | nnx.Dict)}
    )
    expected = jax.jit(model.apply)(variables, x)
    np.testing.assert_allclose(nnx.jit(lambda m: m(x))(bridged), expected, rtol=1e-3, atol=1e-4)


@MODELS
def test_every_transformation_gives_the_same_values(model, shape):
    x = RNG.standard_normal(shape, np.float32)
    variables = jax.jit(model.init)(jax.random.key(0), x)
    expected = jax.jit(model.apply)(variables, x)
    found = jax.jit(jax.vmap(model.apply, (None, 0)))(variables, x[:, None])[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)

    def total(x):
        return model.apply(variables, x).sum()

    forward = jax.jit(lambda x: jax.jvp(total, (x,), (x,))[1])(x)
    assert jnp.vdot(jax.jit(jax.grad(total))(x), x) == pytest.approx(float(forward), 1e-2)
    narrow = jax.eval_shape(model.clone(dtype=jnp.bfloat16).apply, variables, x)
    assert (narrow.shape, narrow.dtype) == (expected.shape, jnp.float32)


@MODELS
def test_pmap_and_shard_map_split_a_batch_over_two_devices(model, shape):
    code = f"""
import jax, numpy as np, vad_jax.models
from jax.sharding import Mesh, PartitionSpec as P
model = vad_jax.models.{type(model).__name__}()
x = np.random.default_rng(0).standard_normal({shape}, np.float32)
variables, mesh = jax.jit(model.init)(jax.random.key(0), x), Mesh(jax.devices(), ("d",))
expected = jax.jit(model.apply)(variables, x)
sharded = jax.shard_map(model.apply, mesh=mesh, in_specs=(P(), P("d")), out_specs=P("d"))
mapped = jax.pmap(model.apply, in_axes=(None, 0))
for found in jax.jit(sharded)(variables, x), mapped(variables, x[:, None]):
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, rtol=1e-3, atol=1e-4)
    print(len(found.sharding.device_set))
"""
    assert python(code, JAX_NUM_CPU_DEVICES="2").split() == ["2", "2"]


def test_i3d_gives_each_stages_map():
    clips = jax.ShapeDtypeStruct((1, 32, 112, 160, 3), np.float32)
    maps, _ = jax.eval_shape(
        lambda x: I3DResNet50().init_with_output(jax.random.key(0), x, method="maps"), clips
    )
    sizes = [(4, 27, 39, 256), (4, 14, 20, 512), (4, 7, 10, 1024), (4, 4, 5, 2048)]
    assert [x.shape[1:] for x in maps] == sizes


def test_the_top_k_loss_by_hand_and_under_vmap_and_grad():
    anomalous, normal = jnp.array([[3.0, -5, 1]]), jnp.array([[0.0, -2, -9]])
    loss, gradient = jax.vmap(jax.value_and_grad(lambda a, n: losses.top_k_loss(a, n, 2)))(
        anomalous, normal
    )
    assert loss.item() == pytest.approx(np.log1p(np.exp(-2)) + np.log1p(np.exp(-1)))
    np.testing.assert_allclose(gradient[0], np.array([-1, 0, -1]) / 2 / (1 + np.exp(2)), 1e-5)


def test_importing_changes_no_setting_and_prints_nothing():
    code = """
import logging, os, sys, jax, flax.linen, optax
sys.stderr = sys.stdout
state = lambda: (dict(os.environ), jax.config.values.copy(), list(logging.root.handlers))
before = state()
from vad_jax import Detector, FeatureExtractor, load_i3d, models
assert state() == before and not jax._src.xla_bridge.backends_are_initialized()
"""
    assert python(code) == ""
