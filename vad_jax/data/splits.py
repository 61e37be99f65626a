"""Splits that keep each video, and each group of videos, whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from vad_jax.data.record import Video
from vad_jax.digests import digest
from vad_jax.errors import InputError


def parse_fold(fold: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", fold)
    if not match or not 1 <= int(match[1]) <= int(match[2]) or int(match[2]) < 2:
        raise InputError(f"fold is {fold!r}; write K/N, such as 1/5, to test on the Kth of N parts")
    return int(match[1]), int(match[2])


def assign_fold(videos: Sequence[Video], fold: str) -> list[Video]:
    """Makes the Kth of N parts the test set, whatever split the videos had.

    Groups are given to the parts in turn, class by class, in an order that their names fix. So
    each part has its share of each class, and every seed and recipe sees the same parts.
    """
    chosen, parts = parse_fold(fold)
    groups = _groups(videos)
    order = sorted(groups, key=lambda key: (max((v.anomalous, v.label) for v in groups[key]), key))
    tested = {video for key in order[chosen - 1 :: parts] for video in groups[key]}
    return [replace(video, split="test" if video in tested else "train") for video in videos]


def split_validation(videos: Sequence[Video], share: float) -> tuple[list[Video], list[Video]]:
    """The videos to train on, and the dataset's own validation videos or about a `share`.

    Groups with and without an anomaly each give their share, in an order that their names fix.
    A small dataset gives its smallest group with normal footage. No group takes over half of
    what is left of a label.
    """
    if own := [video for video in videos if video.split == "validation"]:
        return [video for video in videos if video.split != "validation"], own
    groups, held = _groups(videos), set[Video]()
    left = Counter(video.label for video in videos)

    def take(group: list[Video]) -> bool:
        labels = Counter(video.label for video in group)
        spare = all(2 * n <= left[label] for label, n in labels.items())
        if spare:
            held.update(group)
            left.subtract(labels)
        return spare

    order = [groups[key] for key in sorted(groups, key=lambda key: digest("validation", key))]
    for anomalous in False, True:
        kind = [group for group in order if any(v.anomalous for v in group) == anomalous]
        list(islice(filter(take, kind), int(share * len(kind))))
    if share and all(video.anomalous for video in held):
        normal = [g for g in order if g[0] not in held and not all(v.anomalous for v in g)]
        next(filter(take, sorted(normal, key=len)), None)
    return [v for v in videos if v not in held], [v for v in videos if v in held]


def _groups(videos: Sequence[Video]) -> dict[str, list[Video]]:
    groups = defaultdict(list)
    for video in videos:
        groups[digest(video.group, None if video.group else video.name)].append(video)
    return groups
