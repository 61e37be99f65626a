"""How well shots are found in videos spliced from real clips, at each α and floor.

python -m benchmarks.cuts PATH...

Clips that share a folder of frames' parent come from one camera, and count as one scene.
Settings are compared on the first set of splices; the second is for the product's own alone.
"""

import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vad_jax.video.decode import read_frames
from vad_jax.video.encode import write_video
from vad_jax.video.pixels import to_pixels
from vad_jax.video.shots import ALPHA, FLOOR, cut_threshold, find_shots, shot_starts
from vad_jax.video.sources import find_videos

PIECES = 12

Splice = tuple[np.ndarray, set[int]]  # The differences between frames, and the true cuts.


def splices(sources: Sequence[Path], seeds: range) -> list[Splice]:
    """H.264 videos of pieces of 40 to 300 frames, each of another scene than the one before."""
    scenes: dict[Path, list[np.ndarray]] = {}
    for source in sources:
        clip = np.stack([to_pixels(frame, (240, 320)) for frame, _, _ in read_frames(source)])
        if len(clip) >= 40:
            scenes.setdefault(source.parents[1] if source.is_dir() else source, []).append(clip)
    found = []
    for rng in map(np.random.default_rng, seeds):
        parts = []
        for scene in np.resize(rng.permutation(len(scenes)), PIECES):
            clips = list(scenes.values())[scene]
            clip = clips[rng.integers(len(clips))]
            length = rng.integers(40, min(300, len(clip)) + 1)
            parts.append(clip[rng.integers(len(clip) - length + 1) :][:length])
        with TemporaryDirectory() as scratch:
            write_video(video := Path(scratch, "spliced.mp4"), np.concatenate(parts))
            [(_, segmentation, _)] = find_shots([video])
        found.append((segmentation.differences, set(np.cumsum(list(map(len, parts)))[:-1])))
    return found


def tally(videos: list[Splice], alpha: float = ALPHA, floor: float = FLOOR) -> dict[str, int]:
    counts = dict.fromkeys(["cuts", "found", "false", "frames"], 0)
    for differences, truth in videos:
        cuts = set(shot_starts(differences, cut_threshold(differences, alpha, floor))[1:])
        values = len(truth), len(cuts & truth), len(cuts - truth), len(differences) + 1
        counts = {name: counts[name] + n for name, n in zip(counts, values, strict=True)}
    return counts


def main(paths: Sequence[str]) -> None:
    sources = list(find_videos(map(Path, paths)).values())
    tuning = splices(sources, range(10))
    uncut = [(found.differences, set[int]()) for _, found, _ in find_shots(sources)]
    for floor, alpha in product([0, 0.05, 0.1, 0.2], [1, 2, 3, 4, 5, 6, 8]):
        print(
            f"{floor=} {alpha=}", tally(tuning, alpha, floor), "uncut:", tally(uncut, alpha, floor)
        )
    print(f"held out, floor={FLOOR} alpha={ALPHA}", tally(splices(sources, range(100, 120))))


if __name__ == "__main__":
    main(sys.argv[1:])
