"""Splits that keep each video, and each group of videos, whole."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from vad_jax.datasets.record import Video
from vad_jax.errors import InputError
from vad_jax.files import digest, sample_digest


def parse_fold(fold: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", fold)
    if not match or not 1 <= int(match[1]) <= int(match[2]) or int(match[2]) < 2:
        raise InputError(f"fold is {fold!r}; write K/N, such as 1/5, to test on the Kth of N parts")
    return int(match[1]), int(match[2])


def assign_fold(videos: Sequence[Video], fold: str) -> list[Video]:
    """Makes the Kth of N parts the test set, whatever split the videos had.

    Groups are dealt to the parts in turn, class by class, in an order that their names fix. So
    each part has its share of each class, and every seed and recipe sees the same parts.
    """
    chosen, parts = parse_fold(fold)
    groups = defaultdict(list)
    for video in videos:
        groups[digest(video.group, None if video.group else video.name)].append(video)
    order = sorted(groups, key=lambda key: (max((v.anomalous, v.label) for v in groups[key]), key))
    tested = {video for key in order[chosen - 1 :: parts] for video in groups[key]}
    return [replace(video, split="test" if video in tested else "train") for video in videos]


def identity(video: Video) -> str:
    """Recognises a video in a copy of its dataset: by its content, or by name if it is absent."""
    if video.source.exists():
        return digest(video.source.name, sample_digest(video.source))
    return digest(video.name)


def held_out(videos: Sequence[Video], seen: Collection[Video], folded: bool) -> list[Video]:
    """The videos to test a run on, of which it has `seen` some in training.

    They are the dataset's own test split, unless it has none or the run made its own folds of it.
    Folds are not dealt again, because one added video would move the others.
    """
    if videos[0].split and not (folded and seen):
        return [video for video in videos if video.split == "test" and video not in seen]
    groups = {video.group for video in seen} - {None}
    return [video for video in videos if video not in seen and video.group not in groups]
