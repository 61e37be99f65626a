"""Scoring whole videos of any length with few compilations."""

import jax
import numpy as np

from vad_jax.progress import say
from vad_jax.recipes.features import FeatureRecipe
from vad_jax.recipes.recipe import Variables

LONGEST = 4096  # Videos are padded to a power of two. Beyond this, that wastes too much memory.


class WholeVideos:
    """Gives a model the whole video, padded and masked only if that does not change its scores.

    Each padded length is tested before it is used. A model that fails gets videos at their own
    lengths from then on, which is slower because each length compiles.
    """

    def __init__(self, recipe: FeatureRecipe) -> None:
        self._predict = jax.jit(recipe.predict)
        self._pads = True
        self._tested: set[int] = set()

    def retest(self) -> None:
        """For new variables: a layer that starts at zero may only later let padding through."""
        self._tested.clear()

    def __call__(self, variables: Variables, rows: np.ndarray) -> np.ndarray:
        length = 1 << (len(rows) - 1).bit_length()
        spare = length - len(rows) if length <= LONGEST else 0
        if spare and self._pads and length not in self._tested:
            self._tested.add(length)
            self._pads = self._ignores_padding(variables, rows[: length // 2 + 1])
            if not self._pads:
                say("padding changes this model's scores, so it compiles for each video's length")
        padding = np.zeros((spare if self._pads else 0, *rows.shape[1:]), rows.dtype)
        return self._results(variables, rows, padding)[0]

    def _ignores_padding(self, variables: Variables, rows: np.ndarray) -> bool:
        """The hardest case: nearly half of the rows are padding, of zeros or of loud noise."""
        noise = np.random.default_rng(0).standard_normal(rows[2:].shape, np.float32)
        exact = self._results(variables, rows, noise[:0])
        try:
            loudness = 0, 1 + 10 * np.abs(rows).max()
            padded = [self._results(variables, rows, noise * scale) for scale in loudness]
        except Exception:  # Such as a table of positions that is too short.
            return False
        pairs = (pair for results in padded for pair in zip(exact, results, strict=True))
        return all(np.allclose(a, b, 1e-5, 1e-5) for a, b in pairs if a.shape == b.shape)

    def _results(
        self, variables: Variables, rows: np.ndarray, padding: np.ndarray
    ) -> list[np.ndarray]:
        """The scores, then each output that has a value per row. Scores alone can saturate."""
        mask = np.arange(len(rows) + len(padding)) < len(rows)
        results = jax.tree.leaves(self._predict(variables, np.concatenate([rows, padding]), mask))
        return [
            np.asarray(x)[mask] if x.shape[:1] == mask.shape else np.asarray(x) for x in results
        ]
