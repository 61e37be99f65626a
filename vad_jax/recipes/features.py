"""Recipes that score the features of clips. A new method subclasses `FeatureRecipe`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vad_jax.backbones.backbone import Crops
from vad_jax.errors import InputError
from vad_jax.parallel.devices import AXIS
from vad_jax.recipes.recipe import CONSTANTS, STATISTICS, Examples, Recipe, Variables, setting

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    Rows = Float[Array, "rows *crops channels"]
    Mask = Bool[Array, " rows"]

_VIDEOS = "videos"
# All videos of a training batch, on all devices: `nn.BatchNorm(axis_name=BATCH_AXIS)`.
BATCH_AXIS = (AXIS, _VIDEOS)


@dataclass(frozen=True, kw_only=True)
class FeatureRecipe(Recipe):
    """A model for one video and a loss for the whole batch. Define `model` and `loss`."""

    reads = "features"

    weights: str = "kinetics"
    """The backbone: kinetics, kinetics-nonlocal, imagenet, a file, or FILE.py:NAME."""
    crops: Crops = "ten"
    """Which crops to extract. On a CPU, center is over six times faster than ten."""
    crop_use: Literal["mean", "samples", "together"] = "mean"
    """Average the crops, train on each as a sample, or give the model [rows, crops, channels]."""
    segments: int = setting(32, ge=1, le=10_000)
    """The rows of a video in training. Longer videos are averaged down to this many."""
    pad: bool = False
    """In training, fill a shorter video with masked zeros instead of repeating its clips."""
    normalise: bool = True
    """Scale each row of each feature folder to unit length."""
    standardise: bool = False
    """Give each channel zero mean and about unit variance over the training set."""
    score_clips: bool = True
    """Score each clip where clips are known, instead of the segments that training uses."""
    context: int | None = setting(None, ge=0, le=1024)
    """How many earlier rows a row's score depends on. With None, the model sees the whole video."""

    @abstractmethod
    def model(self) -> nn.Module:
        """For one video: (features [rows, channels], mask [rows], train) to logits [rows]."""

    def scores(self, outputs: Any) -> Float[Array, " rows"]:
        """Scores from 0 to 1, from what the model gives for one video."""
        if not isinstance(outputs, Array | np.ndarray):
            raise InputError("the model returns more than logits, so its recipe must define scores")
        return jax.nn.sigmoid(outputs)

    def pool(self, clips: np.ndarray) -> np.ndarray:
        """[clips, crops, channels] to at most `segments` rows (RTAD §3.2). No clip is dropped."""
        count, segments = len(clips), self.segments
        if count > segments:
            edges = np.arange(segments + 1) * count // segments
            sizes = np.diff(edges).astype(clips.dtype)
            return np.add.reduceat(clips, edges[:-1]) / sizes[:, None, None]
        return clips if self.pad else clips[(2 * np.arange(segments) + 1) * count // (2 * segments)]

    def rows(self, folders: Sequence[np.ndarray], pooled: bool) -> np.ndarray:
        """One video's rows, from its features [clips, crops, channels] in each feature folder."""
        parts = [self.pool(clips) if pooled else clips for clips in folders]
        if self.normalise:
            parts = [x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-12) for x in parts]
        # Flow often has one clip fewer than RGB, and no crops.
        rows, crops = np.arange(max(map(len, parts))), max(x.shape[1] for x in parts)
        if any(x.shape[1] not in (1, crops) for x in parts):
            raise InputError("the feature folders differ in their crops; set crop_use to mean")
        parts = [x.take(rows, 0, mode="clip").repeat(crops // x.shape[1], 1) for x in parts]
        joined = np.concatenate(parts, axis=-1)
        return joined[:, 0] if self.crop_use == "mean" else joined

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 2]: an anomalous and a normal video. Videos repeat only if there are too few."""
        drawn = [rng.choice(bags, min(len(bags), self.batch), replace=False) for bags in classes]
        return np.stack([np.resize(bags, self.batch) for bags in drawn[::-1]], axis=1)

    def init(self, key: Array, examples: Examples) -> Variables:
        init = jax.jit(self.model().init, static_argnums=3)
        variables = dict(
            init(key, np.ones(examples.inputs.shape[1:], np.float32), examples.mask[0], True)
        )
        if self.standardise:
            bags = zip(examples.inputs, examples.mask, strict=True)
            variables[STATISTICS] = _statistics(bag[mask] for bag, mask in bags)
        return variables

    def apply(
        self, variables: Variables, features: Rows, mask: Mask, key: Array | None = None
    ) -> tuple[Any, Variables]:
        """The model's outputs for one video, and its updated collections. With a key, it trains."""
        if self.standardise:
            features = (features - variables[STATISTICS]["mean"]) * variables[STATISTICS]["scale"]
            features = jnp.where(mask, features.T, 0).T
        train = key is not None
        mutable = [name for name in variables if train and name not in ("params", *CONSTANTS)]
        with jax.default_matmul_precision("highest"):  # A GPU would use TF32 for float32.
            return self.model().apply(variables, features, mask, train, rngs=key, mutable=mutable)  # type: ignore[return-value]

    def forward(
        self, variables: Variables, inputs: Array, mask: Array, keys: Array
    ) -> tuple[Any, Variables]:
        def one_video(features: Rows, mask: Mask, key: Array) -> tuple[Any, Variables]:
            outputs, updated = self.apply(variables, features, mask, key)
            return outputs, jax.tree.map(
                lambda x: lax.pmean(x, BATCH_AXIS).astype(x.dtype), updated
            )

        shape = inputs.shape[:2]
        keys = jax.vmap(partial(jax.random.split, num=shape[1]))(keys)
        each_video = jax.vmap(one_video, out_axes=(0, None), axis_name=_VIDEOS)
        outputs, updated = each_video(*(x.reshape(-1, *x.shape[2:]) for x in (inputs, mask, keys)))
        return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), outputs), updated

    def predict(self, variables: Variables, features: Rows, mask: Mask) -> tuple[Array, Any]:
        """One video's scores [rows], and the outputs that they came from."""

        def one_sample(features: Rows) -> tuple[Array, Any]:
            outputs, _ = self.apply(variables, features, mask)
            if (scores := self.scores(outputs)).shape != mask.shape:
                raise InputError(f"{len(mask)} rows got scores {list(scores.shape)}; give one each")
            return scores, outputs

        if self.crop_use != "samples":
            return one_sample(features)
        return jax.tree.map(lambda x: x.mean(0), jax.vmap(one_sample, 1)(features))

    def probe(self, variables: Variables, shape: tuple[int, ...]) -> tuple[float, ...]:
        rows = np.random.RandomState(0).rand(*shape).astype(np.float32) / shape[-1] ** 0.5
        rows = rows[:, None] if self.crop_use == "samples" else rows
        scores, _ = jax.jit(self.predict)(variables, rows, np.ones(len(rows), bool))
        return tuple(scores[:8].tolist())

    def live(self) -> Self:
        """A model that sees whole videos gets as many of the newest clips as it trained on."""
        context = self.segments - 1 if self.context is None else self.context
        return replace(self, score_clips=True, context=context)


def _statistics(bags: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Each channel's mean and inverse deviation over the training rows."""
    count, total, squares = 0, np.zeros(()), np.zeros(())
    for rows in (bag.reshape(-1, bag.shape[-1]) for bag in bags):
        count += len(rows)
        total, squares = total + rows.sum(0, np.float64), squares + (rows**2).sum(0, np.float64)
    variance = np.maximum(squares / count - (total / count) ** 2, 0)
    # The floor keeps a channel that is silent in training from deciding the score later.
    scale = (variance + 0.01 * variance.mean() + 1e-12) ** -0.5
    return {"mean": (total / count).astype(np.float32), "scale": scale.astype(np.float32)}
