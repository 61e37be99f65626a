"""Which videos a run trained on and which it set aside: recording that, and holding to it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from vad_jax.data.extract import cache_file
from vad_jax.data.record import Video
from vad_jax.data.seen import Trace, count_shared_scenes, find_originals, trace_videos
from vad_jax.data.stored import Features
from vad_jax.data.training_set import Inputs
from vad_jax.digests import sample_digest
from vad_jax.errors import InputError, raise_all
from vad_jax.parallel import hosts
from vad_jax.progress import counted, say
from vad_jax.runs.folder import Run, read_traces, write_config


def record_sides(
    videos: Sequence[Video], features: Features, inputs: Inputs
) -> list[dict[str, Any]]:
    """What videos.json holds. Features that were extracted for the run count as contents too."""
    contents = {video.name: features.contents(video) for video in videos}
    for extraction in filter(None, () if features else inputs.extractions):
        for video in (video for video in videos if video.split != "test"):
            contents[video.name].append(sample_digest(cache_file(video.source, extraction)))
    traces = trace_videos(videos, contents)
    tested = [trace for trace in traces if trace.split == "test"]
    _say_shared_scenes(tested, [trace for trace in traces if trace.split != "test"])
    return [asdict(trace) for trace in traces]


def follow_data(run: Run, data: str, videos: Sequence[Video], features: Features) -> None:
    """Points a run at a copy of its data, such as a restarted job makes. Other data is refused."""
    was = {x.name: set(x.contents) for x in read_traces(run) if x.split != "test"}
    now = {video.name: set(features.contents(video)) for video in videos}
    same = now.keys() == was.keys() and all(now[x] <= was[x] or was[x] <= now[x] for x in now)
    if not same or len(features.folders) != len(run.features):
        raise InputError(f"{run.folder}: holds a run on other data; choose another folder")
    moved = replace(run, data=data, features=tuple(features.folders))
    if run.finished:
        hosts.on_first(lambda: write_config(moved))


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
        "videos_sharing_a_scene": _say_shared_scenes([traces[v.name] for v in videos], regrouped),
    }


def _say_shared_scenes(tested: Sequence[Trace], trained: Sequence[Trace]) -> int | None:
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
