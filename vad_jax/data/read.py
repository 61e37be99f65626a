"""Whatever the user gives as the data, as a list of videos."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from vad_jax.data.avenue import read_avenue
from vad_jax.data.manifest import read_manifest
from vad_jax.data.public import PUBLIC, fetch_dataset
from vad_jax.data.record import NORMAL, Split, Video, may_be_normal, parse_label, parse_split
from vad_jax.data.splits import assign_fold
from vad_jax.data.ucf_crime import read_ucf_crime
from vad_jax.data.ucsd import read_ucsd
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath
from vad_jax.video.sources import name_videos, say_skipped, walk

# Each gives None for a folder that is not laid out its way.
LAYOUTS = (read_ucf_crime, read_ucsd, read_avenue)
DEFAULT_FOLD = "1/5"


def load_dataset(
    data: AnyPath,
    split: Split | None = None,
    fold: str | None = None,
    normal: Collection[str] = (),
    group: str | None = None,
) -> list[Video]:
    """The videos of a manifest, a folder or a public dataset, or those of one `split`.

    With `fold`, or where the dataset has no split of its own, they are split as `train` does.
    `normal` and `group` are the settings of those names.
    """
    return select(read_dataset(full_name(data), normal, group), split, fold)


def full_name(data: AnyPath) -> str:
    """A name that means the same from any working directory. A path that exists wins."""
    return str(data if data in PUBLIC and not Path(data).exists() else Path(data).absolute())


def read_dataset(
    name: str | Path, normal: Collection[str] = (), group: str | None = None
) -> list[Video]:
    """The videos of a manifest, a folder or a public dataset, by its `full_name`."""
    data = fetch_dataset(str(name)) if name in PUBLIC else Path(name)
    if not data.exists():
        raise InputError(f"{data}: no such manifest or folder, nor one of {', '.join(PUBLIC)}")
    if data.is_file():
        videos = read_manifest(data)
    else:
        official = next(filter(None, (layout(data) for layout in LAYOUTS)), None)
        videos = official or _class_folders(data, normal) or []
    if not videos:
        raise InputError(
            f"{data}: no labelled videos found; give a manifest, a folder with normal/ beside "
            "the anomaly classes, or the root of a public dataset"
        )
    splits: dict[Path, Video] = {}
    raise_all([
        f"{other.source} and {video.source} are one file, in both training and test; keep one"
        for video in videos
        if (other := splits.setdefault(video.source.resolve(), video)).split != video.split
    ])  # fmt: skip
    return _grouped(_labelled(data, videos, normal), group)


def _class_folders(root: Path, normal: Collection[str] = ()) -> list[Video] | None:
    """`normal/` beside a folder per anomaly class, under `train/` and `test/` if it is split."""
    folders = [parse_label(folder.name) for folder in root.iterdir() if folder.is_dir()]
    is_split = any(map(parse_split, folders))
    if not (is_split or normal or any(x == NORMAL or may_be_normal(x, folders) for x in folders)):
        return None
    skipped: list[Path] = []
    found: list[tuple[Path, str, Split | None]] = []
    for source in walk(root, skipped.append):
        parts = source.relative_to(root).parts
        split = parse_split(parts[0]) if is_split and parts else None
        if len(parts) < 2 + is_split or (is_split and split is None):
            place = "train/CLASS/ or test/CLASS/" if is_split else "normal/ or a class's folder"
            raise InputError(f"{source}: has no label; move it into {place}")
        found.append((source, parse_label(parts[is_split]), split))
    say_skipped([file for file in skipped if file.parent != root])
    names = name_videos([(source, root) for source, _, _ in found])
    return [Video(name, *fields) for name, fields in zip(names, found, strict=True)]


def _labelled(data: Path, videos: list[Video], normal: Collection[str]) -> list[Video]:
    """Each class in one spelling. Once the user names the normal ones, all others are anomalies."""
    labels = {video.label.casefold(): video.label for video in reversed(videos)}
    named = {parse_label(label).casefold() for label in normal}
    if unknown := named - set(labels):
        raise InputError(f"{data}: has no label {min(unknown)}, only {', '.join(labels.values())}")
    if not named and (unsure := [x for x in labels.values() if may_be_normal(x, labels)]):
        raise InputError(
            f"{data}: is the footage labelled {' or '.join(sorted(unsure))} normal? "
            "Name all normal labels with the setting `normal`"
        )
    classes = labels | dict.fromkeys(named, NORMAL)
    videos = [
        replace(v, label=classes[v.label.casefold()], written_label=labels[v.label.casefold()])
        for v in videos
    ]
    raise_all([
        f"{data}: {video.name}: a normal video has events; change its label or remove them"
        for video in videos
        if video.events and not video.anomalous
    ])  # fmt: skip
    return videos


def _grouped(videos: list[Video], pattern: str | None) -> list[Video]:
    """Each group in one spelling. A `pattern` takes them from the videos' names."""
    spellings: dict[str, str] = {}
    grouped = []
    for video in videos:
        try:
            match = re.search(pattern, video.name) if pattern else None
        except re.error as error:
            raise InputError(
                f"group is {pattern}, which is no regular expression: {error}"
            ) from None
        group = "/".join(filter(None, match.groups())) or match[0] if match else video.group
        if pattern and not (match and group):
            raise InputError(
                f"{video.name}: the group pattern {pattern} finds nothing in this name"
            )
        grouped.append(
            replace(video, group=group and spellings.setdefault(group.casefold(), group))
        )
    return grouped


def select(videos: list[Video], split: Split | None, fold: str | None = None) -> list[Video]:
    """A side of the dataset's own split, or of `fold` if that is given or there is none."""
    if fold or videos[0].split is None:
        videos = assign_fold(videos, fold or DEFAULT_FOLD)
    return [video for video in videos if split in (None, video.split)]
