"""Scoring whole videos of any length with few compilations."""

import jax
import numpy as np

from vad_jax.progress import say
from vad_jax.recipes.features import FeatureRecipe
from vad_jax.recipes.recipe import Variables

# Videos in this range are padded to a power of two. Longer ones would waste too much memory.
SHORTEST, LONGEST = 32, 4096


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
        length = max(SHORTEST, 1 << (len(rows) - 1).bit_length())
        if self._pads and length <= LONGEST and length not in self._tested:
            self._tested.add(length)
            self._pads = self._ignores_padding(variables, rows, length)
            if not self._pads:
                say("padding changes this model's scores, so it compiles for each video's length")
        spare = length - len(rows) if self._pads and length <= LONGEST else 0
        return self._results(variables, rows, np.zeros((spare, *rows.shape[1:]), rows.dtype))[0]

    def _ignores_padding(self, variables: Variables, rows: np.ndarray, length: int) -> bool:
        """The hardest case: half of the rows are padding, and that is loud noise."""
        rows = np.resize(rows, (length // 2 + 1, *rows.shape[1:]))
        noise = np.random.default_rng(0).standard_normal(rows[2:].shape, np.float32)
        exact = self._results(variables, rows, noise[:0])
        padded = self._results(variables, rows, noise * (1 + 10 * np.abs(rows).max()))
        pairs = zip(exact, padded, strict=True)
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
