"""Which videos a run is tested on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vad_jax.data.record import Video
from vad_jax.data.seen import Trace, count_shared_scenes, find_originals, trace_videos
from vad_jax.data.stored import Features
from vad_jax.errors import raise_all
from vad_jax.progress import counted, say
from vad_jax.runs.folder import Run, read_traces


def choose_test_set(
    run: Run, dataset: Sequence[Video], features: Features, own_data: bool
) -> tuple[list[Video], dict[str, Any]]:
    """The test videos, and notes on them for the metrics. None is a video that the run has seen.

    They are the dataset's own test split if it has one, unless the run made folds of it. Else they
    are those that the run set aside, or in other data all that it has not seen.
    """
    record = read_traces(run)
    trained = {x.name: x for x in record if x.split != "test"}
    set_aside = {x.name: x for x in record if x.split == "test"}
    candidates = [video for video in dataset if not (own_data and video.name in trained)]
    contents = {video.name: features.contents(video) for video in candidates}
    traces = {x.name: x for x in trace_videos(candidates, contents)}
    # A still video that was set aside looks like its camera's others, and is no copy for that.
    compared = [
        replace(x, pictures="") if x.is_still and x.name in set_aside else x
        for x in traces.values()
    ]
    copies = find_originals(compared, list(trained.values()))
    # With no pictures to compare, an equal name must count as the same video.
    unsure = {
        x for x in traces if x in trained and not (traces[x].pictures and trained[x].pictures)
    }
    unseen = [v for v in candidates if v.name not in copies and v.name not in unsure]

    if dataset[0].split and not (run.protocol.fold and len(unseen) < len(dataset)):
        # A copy stays in an official split. A training video that was only moved there does not.
        training = {video.name for video in dataset if video.split != "test"}
        stay = {x for x, original in copies.items() if original in training or x in set_aside}
        names = {video.name for video in unseen} | stay
        videos = [v for v in candidates if v.split == "test" and v.name in names]
    elif own_data and any(x.pictures or x.contents for x in set_aside.values()):
        renamed = find_originals(list(traces.values()), list(set_aside.values()))
        videos = [video for video in unseen if video.name in set_aside or video.name in renamed]
    else:
        groups = {video.group for video in set(dataset) - set(unseen)} - {None}
        videos = [video for video in unseen if video.group not in groups]

    seen = len(dataset) - len(unseen)
    say(f"testing on {len(videos)} of {len(dataset)} videos; the run has seen {seen}")
    now = {video.name: video.group for video in dataset if own_data}
    regrouped = [replace(x, group=now.get(x.name, x.group)) for x in trained.values()]
    return videos, {
        "equal_to_training": {v.name: copies[v.name] for v in videos if v.name in copies},
        "videos_sharing_a_scene": say_shared_scenes([traces[v.name] for v in videos], regrouped),
    }


def say_shared_scenes(tested: Sequence[Trace], trained: Sequence[Trace]) -> int | None:
    if (count := count_shared_scenes(tested, trained)) is not None and tested:
        advice = "; to keep a recording on one side, set `group`" if count else ""
        say(f"{count} of {counted(len(tested), 'test video')} share a scene with training{advice}")
    return count


def require_one_level(videos: Sequence[Video]) -> None:
    """One video without events would turn an evaluation by frame into one by video."""
    if any(video.events for video in videos):
        raise_all([
            f"{video.name}: has no events, though other test videos do; mark them, or remove all"
            for video in videos
            if not video.annotated
        ])  # fmt: skip
