import jax
import jax.numpy as jnp
import pytest

from vad_jax.models import MILScorer, losses

ANOMALOUS, NORMAL = jnp.array([0.1, 0.9, 0.4]), jnp.array([0.3, 0.0, 0.2])


def test_equations_5_to_8_by_hand():
    assert losses.between_bags(ANOMALOUS, NORMAL) == pytest.approx(0.4)
    assert losses.within_bag(ANOMALOUS) == pytest.approx(0.2)
    assert losses.ranking_hinge(ANOMALOUS, NORMAL) == pytest.approx(0.6)
    loss = losses.ranking_loss(ANOMALOUS, NORMAL, within=0.5, smoothness=10, sparsity=100)
    assert loss == pytest.approx(0.4 + 0.1 + 10 * (0.64 + 0.25) + 100 * 1.4)


def test_equation_9_takes_one_norm_over_kernels_alone():
    params = {
        "a": {"kernel": jnp.array([3.0]), "bias": jnp.ones(1)},
        "b": {"kernel": jnp.array([4.0])},
    }
    assert losses.objective(jnp.array([1.0, 2.0]), params) == pytest.approx(3.05)
    assert losses.objective(jnp.array([1.0, 2.0]), params, squared=True) == pytest.approx(3.25)


def test_the_scorer_has_the_papers_layers_and_range():
    features = 100 * jax.random.normal(jax.random.key(0), (2, 32, 2048))
    scores, variables = MILScorer().init_with_output(jax.random.key(1), features)
    kernels = [layer["kernel"].shape for layer in variables["params"].values()]
    assert kernels == [(2048, 256), (256, 16), (16, 1)]
    assert scores.shape == (2, 32)
    assert 0 <= scores.min() < scores.max() <= 1
