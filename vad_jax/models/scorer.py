"""The fully connected scorer of RTAD (§3.2)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

if TYPE_CHECKING:
    from jaxtyping import Float


class MILScorer(nn.Module):
    """Features to anomaly scores between 0 and 1, or their `logits`.

    Only the first layer has a ReLU. The paper names one for the last layer too, but also puts
    scores between 0 and 1, which takes a sigmoid. With `train`, it needs a `dropout` key.
    """

    hidden: Sequence[int] = (256, 16)
    dropout: float = 0.3
    dtype: DTypeLike = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_normal()

    @nn.compact
    def __call__(
        self, x: Float[Array, "*rows channels"], train: bool = False, logits: bool = False
    ) -> Float[Array, "*rows"]:
        dense = partial(nn.Dense, kernel_init=self.kernel_init, dtype=self.dtype)
        for layer, width in enumerate(self.hidden, start=1):
            x = dense(width, name=f"dense{layer}")(x)
            x = nn.relu(x) if layer == 1 else x
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        x = dense(1, name="score")(x)[..., 0].astype(jnp.float32)
        return x if logits else nn.sigmoid(x)
