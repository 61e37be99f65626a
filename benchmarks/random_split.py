"""EADN's AUC when the windows of the same clips are split at random, half and half.

python -m benchmarks.random_split DATA

A test window then shares up to four of its five frames with a training window, so the figure
measures memory, not detection. It shows how high that goes; the product has no such split.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vad_jax import Examples, fit
from vad_jax.data.read import read_dataset
from vad_jax.data.record import spans_of
from vad_jax.evaluation.metrics import compute_metrics
from vad_jax.parallel import devices
from vad_jax.recipes.eadn import SIZE, EADNRecipe, classify, embed
from vad_jax.video.clips import Cutter
from vad_jax.video.decode import read_frames
from vad_jax.video.pixels import to_pixels


class _Windows(NamedTuple):
    """Inputs that `fit` reads a batch at a time, so that no frame is stored five times."""

    frames: np.ndarray
    windows: np.ndarray

    def read(self, indices: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return (self.frames[self.windows[index]] for index in indices)


def main(data: str) -> None:
    recipe, videos = EADNRecipe(), read_dataset(data)
    clips = [[to_pixels(f, (SIZE, SIZE)) for f, _, _ in read_frames(v.source)] for v in videos]
    edges = np.cumsum([0, *map(len, clips)])
    frames = np.concatenate(clips)
    windows = np.array(
        [
            w
            for span in pairwise(edges)
            for w in Cutter(recipe.frames, before=recipe.frames // 2).cut(range(*span))
        ]
    )
    truth = np.concatenate([v.truth(len(clip)) for v, clip in zip(videos, clips, strict=True)])
    tested = np.random.default_rng(0).random(len(frames)) < 0.5
    training, labels = windows[~tested], truth[~tested].astype(np.int32)

    state, _ = fit(
        recipe, Examples(_Windows(frames, training), labels, np.ones(training.shape, bool))
    )

    embedded = devices.RowMap(embed, state.variables, 64)(frames)
    scores = devices.RowMap(classify, state.variables, 128)(embedded[windows])[:, 0]
    # Each video keeps only its tested frames.
    kept = [start + np.flatnonzero(tested[start:end]) for start, end in pairwise(edges)]
    videos = [replace(v, events=spans_of(truth[k])) for v, k in zip(videos, kept, strict=True)]
    print(compute_metrics(videos, [scores[k] for k in kept]))


if __name__ == "__main__":
    main(sys.argv[1])
