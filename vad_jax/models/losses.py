"""The multiple-instance ranking loss of RTAD, equation by equation, and the top-k loss.

`anomalous` and `normal` are the scores of the bags of anomalous and of normal videos. Each
function of them gives one loss per pair of bags.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array, lax, nn

if TYPE_CHECKING:
    from jaxtyping import Float

    Bags = Float[Array, "*pairs segments"]
    Losses = Float[Array, "*pairs"]


def between_bags(anomalous: Bags, normal: Bags) -> Losses:
    """Eq. 6: an anomalous bag's top score should lead a normal bag's by 1."""
    return jnp.maximum(0, 1 - anomalous.max(-1) + normal.max(-1))


def within_bag(anomalous: Bags) -> Losses:
    """Eq. 7: an anomalous bag's top score should lead its own lowest by 1."""
    return jnp.maximum(0, 1 - anomalous.max(-1) + anomalous.min(-1))


def ranking_hinge(anomalous: Bags, normal: Bags, within: float | Array = 1.0) -> Losses:
    """Eq. 5: the sum of Eq. 6 and Eq. 7, the latter weighted by `within`."""
    return between_bags(anomalous, normal) + within * within_bag(anomalous)


def roughness(anomalous: Bags) -> Losses:
    """The term of Eq. 8 that μ₁ weights: neighbouring segments should score alike."""
    return (jnp.diff(anomalous) ** 2).sum(-1)


def ranking_loss(
    anomalous: Bags,
    normal: Bags,
    within: float | Array = 1.0,
    smoothness: float = 8e-5,
    sparsity: float = 8e-5,
) -> Losses:
    """Eq. 8: Eq. 5, with anomalous scores kept smooth (μ₁) and sparse (μ₂) in time."""
    return (
        ranking_hinge(anomalous, normal, within)
        + smoothness * roughness(anomalous)
        + sparsity * anomalous.sum(-1)
    )


def top_k_loss(anomalous: Bags, normal: Bags, k: int = 4) -> Losses:
    """Cross-entropy of the mean of each bag's `k` highest logits. It takes logits, not scores."""
    first, second = (lax.top_k(logits, k)[0].mean(-1) for logits in (anomalous, normal))
    return nn.softplus(-first) + nn.softplus(second)


def kernel_norm(params: Mapping[str, Any], squared: bool = False) -> Array:
    """One L2 norm over all kernels, or its square."""
    kernels = [value for path, value in flatten_dict(params).items() if path[-1] == "kernel"]
    squares = jnp.asarray(sum((kernel**2).sum() for kernel in kernels))
    return squares if squared else jnp.sqrt(squares)


def objective(
    losses: Losses,
    params: Mapping[str, Any],
    weight_decay: float | Array = 0.01,
    squared: bool = False,
) -> Array:
    """Eq. 9: the sum of the pairs' losses, plus μ₃ times one norm over all kernels."""
    return losses.sum() + weight_decay * kernel_norm(params, squared)
