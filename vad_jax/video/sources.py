"""Finding videos on disk and naming them. A source is a video file or a folder of frames."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vad_jax.errors import InputError, raise_all
from vad_jax.progress import counted, say

VIDEO_SUFFIXES = frozenset({
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".f4v", ".flv", ".gif",
    ".h264", ".h265", ".hevc", ".m1v", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv",
    ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv",
})  # fmt: skip
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"})


@dataclass(frozen=True, eq=False)
class Frames:
    """A video in memory: uint8 RGB [frames, height, width, 3], and its frames per second."""

    pixels: np.ndarray
    rate: float

    def __post_init__(self) -> None:
        dtype, shape = self.pixels.dtype, self.pixels.shape
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3 or 0 in shape:
            given = f"{dtype} {list(shape)}"
            raise InputError(f"frames must be uint8 RGB [frames, height, width, 3], not {given}")
        check_rate(self.rate)


@dataclass(frozen=True)
class AtRate:
    """A video on disk, and the frames per second to take if it states none."""

    path: Path
    rate: float

    def __post_init__(self) -> None:
        check_rate(self.rate)

    def __str__(self) -> str:
        return str(self.path)


Source = Path | AtRate | Frames


def check_rate(rate: float) -> None:
    if not 0 < rate < float("inf"):
        raise InputError(f"fps must be above 0, not {rate}")


def find_videos(paths: Iterable[Path]) -> dict[str, Path]:
    """The sources at or below `paths`, by name. It says which files it skips."""
    found: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"{path}: no such file or folder")
        skipped: list[Path] = []
        sources = list(walk(path, skipped.append)) if path.is_dir() else [path]
        say_skipped(skipped)
        if not sources:
            raise InputError(f"{path}: holds no video file and no folder of numbered frames")
        for source in sources:
            root = path.parent if source == path else path
            found.setdefault(os.path.realpath(source), (source, root))
    if not found:
        raise InputError("no video given; name a file or a folder")
    names = name_videos(list(found.values()))
    return {name: source for name, (source, _) in zip(names, found.values(), strict=True)}


def say_skipped(files: Sequence[Path]) -> None:
    for suffix, count in Counter(file.suffix for file in files).items():
        example = next(file for file in files if file.suffix == suffix)
        others = f" and {counted(count - 1, 'other')} like it" if count > 1 else ""
        say(f"skipped {example}{others}: not named like a video; give its path to read it")


def split_readable(sources: Mapping[str, Path]) -> tuple[dict[str, Path], list[str]]:
    """The sources that can be opened, and a message for each of the others."""
    readable = {name: path for name, path in sources.items() if os.access(path, os.R_OK)}
    cause = "is a broken link, or may not be read; fix or remove it"
    return readable, [f"{path}: {cause}" for name, path in sources.items() if name not in readable]


def require_sources(sources: Iterable[Path]) -> None:
    """Names every missing source before hours are spent on the others."""
    raise_all(
        [
            f"{path}: no such video; restore it, or correct its path"
            for path in sources
            if not path.exists()
        ]
    )


def walk(
    folder: Path, skip: Callable[[Path], None] = lambda _: None, _above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """The sources at or below a folder, in order. `skip` gets the other files, unless hidden."""
    if folder.resolve() in _above:  # A link that leads back up.
        return
    if not os.access(folder, os.R_OK | os.X_OK):  # It may hold videos, so it is not skipped.
        yield folder
        return
    entries = sorted((path, path.is_dir()) for path in folder.iterdir() if path.name[0] != ".")
    files = [path for path, is_dir in entries if not is_dir]
    folders = [path for path, is_dir in entries if is_dir]
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    frames = [file for file in files if _is_frame(file)]
    # A GIF beside numbered frames is a preview of them.
    is_video = bool(frames) and all(video.suffix.lower() == ".gif" for video in videos)
    yield from [folder] if is_video else videos
    for file in sorted(set(files) - set(frames if is_video else videos)):
        skip(file)
    for below in folders:
        # UCSD keeps the masks of Test001 in Test001_gt.
        if not (below.name.endswith("_gt") and Path(str(below)[:-3]) in folders):
            yield from walk(below, skip, (*_above, folder.resolve()))


def frame_files(folder: Path) -> list[Path]:
    """The numbered images of a folder, in numeric order."""
    files = sorted(filter(_is_frame, folder.glob("[!.]*")), key=lambda file: _numbers(file.stem))
    series = {re.sub(r"\d+", "#", file.name.lower()): file.name for file in files}
    if not series:
        raise InputError(f"{folder}: holds no numbered frames")
    if len(series) > 1:
        first, second, *_ = series.values()
        raise InputError(f"{folder}: mixes series of frames ({first}, {second}); keep one a folder")
    numbers = np.array([_numbers(file.stem)[-1] for file in files], object)
    steps = np.diff(numbers)
    steps[(numbers[:-1] % 100 == 59) & (numbers[1:] % 100 == 0)] = 1  # A clock's next minute.
    # Frames that are taken every so often, or named by their time, are not checked for gaps.
    if (steps == 1).sum() > len(steps) / 2 and (gaps := np.flatnonzero(steps > 1)).size:
        raise InputError(
            f"{files[gaps[0]]}: the next frame is missing; restore it or renumber them"
        )
    return files


def name_videos(sources: Sequence[tuple[Path, Path]]) -> list[str]:
    """Names distinct sources, each given with the folder that it was found or listed in.

    A name is the path below that folder, without a video's suffix. Sources that would share one
    keep their suffixes, or as many parent folders as tell them apart. No name leads upwards.
    """
    options = [_names(source, root) for source, root in sources]
    chosen = [0] * len(options)
    while True:
        # Names become file names, and many file systems ignore case.
        keys = [names[i].casefold() for names, i in zip(options, chosen, strict=True)]
        counts = Counter(keys)
        clashes = [n for n, key in enumerate(keys) if counts[key] > 1]
        if not clashes:
            return [names[i] for names, i in zip(options, chosen, strict=True)]
        if not (movable := [n for n in clashes if chosen[n] + 1 < len(options[n])]):
            raise InputError(f"{sources[clashes[0]][0]}: another video differs only in case")
        for n in movable:
            chosen[n] += 1


def without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem.strip(".") and dot + suffix.lower() in VIDEO_SUFFIXES else name


def _names(source: Path, root: Path) -> list[str]:
    """Ever longer names for a source."""
    source, root = Path(os.path.abspath(source)), Path(os.path.abspath(root))  # noqa: PTH100
    inside = source != root and source.is_relative_to(root)
    parts = source.parts[1:]
    shortest = len(source.relative_to(root).parts) if inside else 1
    tails = ["/".join(parts[-depth:]) for depth in range(shortest, len(parts) + 1)]
    return [name for tail in tails for name in (without_suffix(tail), tail)]


def _is_frame(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES and bool(_numbers(file.stem))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
