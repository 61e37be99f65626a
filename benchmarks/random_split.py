"""EADN's AUC when the windows of the same clips are split at random, half and half.

python -m benchmarks.random_split DATA

A test window then shares up to four of its five frames with a training window, so the figure
measures memory, not detection. It shows how high that goes; the product has no such split.
"""

import sys
from dataclasses import replace
from itertools import pairwise

import jax
import numpy as np
from tqdm import trange

from vad_jax import parallel
from vad_jax.datasets.numbering import spans_of
from vad_jax.datasets.read import read_dataset
from vad_jax.evaluation.metrics import compute_metrics
from vad_jax.families.eadn import SIZE, EADNRecipe, classify, embed
from vad_jax.training.step import compile_steps, initial_state, sample, share
from vad_jax.video.clips import slide
from vad_jax.video.decode import read_frames
from vad_jax.video.pixels import to_pixels


def main(data: str) -> None:
    recipe, videos = EADNRecipe(), read_dataset(data)
    clips = [[to_pixels(f, (SIZE, SIZE)) for f, _, _ in read_frames(v.source)] for v in videos]
    edges = np.cumsum([0, *map(len, clips)])
    frames = np.concatenate(clips)
    windows = np.array(
        [list(w) for span in pairwise(edges) for w in slide(range(*span), recipe.frames)]
    )
    truth = np.concatenate([v.truth(len(clip)) for v, clip in zip(videos, clips, strict=True)])
    tested = np.random.default_rng(0).random(len(frames)) < 0.5
    training, labels = windows[~tested], truth[~tested].astype(np.int32)

    update, state = compile_steps(recipe), parallel.replicate(initial_state(recipe, [], labels))
    for step in trange(recipe.steps):
        index = sample(recipe, labels, steps := range(step, step + 1))
        state, losses = update(state, None, share(frames[training[index]], labels[index], steps))
        jax.block_until_ready(losses)

    embedded = parallel.RowMap(embed, state.variables, 64)(frames)
    scores = parallel.RowMap(classify, state.variables, 128)(embedded[windows])[:, 0]
    # Each video keeps only its tested frames.
    kept = [start + np.flatnonzero(tested[start:end]) for start, end in pairwise(edges)]
    videos = [replace(v, events=spans_of(truth[k])) for v, k in zip(videos, kept, strict=True)]
    print(compute_metrics(videos, [scores[k] for k in kept]))


if __name__ == "__main__":
    main(sys.argv[1])
