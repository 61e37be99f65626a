"""Feature files on disk, ours or another tool's, matched to videos by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vad_jax.datasets.record import Video
from vad_jax.errors import InputError, raise_all
from vad_jax.features.sidecar import Sidecar, read_sidecar
from vad_jax.files import sample_digest
from vad_jax.video.sources import without_suffix

POOLED_ROWS = 32
_TOOL_SUFFIX = re.compile(r"(_i3d|_C|__\d)$")


@dataclass(frozen=True)
class Stored:
    """One video's features in one folder.

    Attributes:
        files: one file, or one per crop.
        rows: the number of clips or, if `pooled`, of segments.
        crop_axis: where the arrays have one.
    """

    files: tuple[Path, ...]
    rows: int
    channels: int
    crop_axis: int | None
    pooled: bool
    sidecar: Sidecar | None

    def load(self) -> np.ndarray:
        """The mean over crops, float32 [rows, channels]."""
        axis = () if self.crop_axis is None else self.crop_axis
        means = [_open(file).mean(axis, dtype=np.float32) for file in self.files]
        if not np.isfinite(features := np.mean(means, axis=0)).all():
            raise InputError(f"{self.files[0]}: holds NaN or infinity; extract it again")
        return features


def find_features(folder: Path, videos: Sequence[Video]) -> list[Stored]:
    """Each video's features below `folder`."""
    matches = match_features(folder, videos)
    raise_all([f"{folder}: no features for {v.name}" for v in videos if v not in matches])
    return describe([matches[video] for video in videos])


def match_features(folder: Path, videos: Sequence[Video]) -> dict[Video, tuple[Path, ...]]:
    """The files of those videos that have any. Folders matter only to tell namesakes apart."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of features")
    index: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in sorted([*folder.rglob("[!.]*.npy"), *folder.rglob("[!.]*.txt")]):
        plain = file.stem if read_sidecar(file) else _TOOL_SUFFIX.sub("", file.stem)
        twin = plain if re.search(r"__\d$", file.stem) else file.stem  # Crops are one entry.
        for stem in {without_suffix(plain), without_suffix(file.stem)}:
            index[stem][file.with_name(twin + file.suffix)].append(file)

    matches: dict[tuple[Path, ...], Video] = {}
    problems = []
    for video in videos:
        entries = index[without_suffix(Path(video.name).name)]
        ranks = {e: _agreement(e, folder, video) for e in entries if _could_be_from(e, video)}
        best = [entry for entry in ranks if ranks[entry] == max(ranks.values())]
        if not best:
            continue
        if len(best) > 1:
            problems.append(f"{best[0]} and {best[1]} both match {video.name}; keep one")
        elif (other := matches.setdefault(tuple(entries[best[0]]), video)) is not video:
            problems.append(f"{best[0]} matches both {other.name} and {video.name}; extract each")
    raise_all(problems)
    return {video: files for files, video in matches.items()}


def describe(entries: Sequence[tuple[Path, ...]]) -> list[Stored]:
    """Reads the headers of one set of features. Its layout is settled by all of them together."""
    shapes, problems = [], []
    for files in entries:
        try:
            (shape, *others) = {_open(file).shape for file in files}
            if others:
                raise InputError(f"{files[0]}: its other crops have other shapes")
            shapes.append(shape)
        except InputError as error:
            problems.append(error)
    raise_all(problems)
    sidecars = [read_sidecar(files[0]) for files in entries]
    kinds = [
        (f"{len(shape)} axes and {shape[-1]} channels", sidecar and sidecar.extraction)
        for shape, sidecar in zip(shapes, sidecars, strict=True)
    ]
    names = [f"{shape}, from {extraction or 'another tool'}" for shape, extraction in kinds]
    raise_all([
        f"{files[0]} has {name}, but {entries[0][0]} has {names[0]}; extract them alike"
        for files, kind, name in zip(entries, kinds, names, strict=True)
        if kind != kinds[0]
    ])  # fmt: skip

    crop_axis = 1 if sidecars[0] else _crop_axis(shapes, entries[0][0])
    rows = [shape[crop_axis == 0] for shape in shapes]
    pooled = not sidecars[0] and set(rows) == {POOLED_ROWS}
    return [
        Stored(files, count, shapes[0][-1], crop_axis, pooled, sidecar)
        for files, count, sidecar in zip(entries, rows, sidecars, strict=True)
    ]


def _could_be_from(entry: Path, video: Video) -> bool:
    """Our own files know their source, so a namesake's or a replaced video's are passed over."""
    sidecar = read_sidecar(entry) if video.source.exists() else None
    return sidecar is None or sidecar.content == sample_digest(video.source)


def _agreement(entry: Path, folder: Path, video: Video) -> tuple[bool, int, bool]:
    """Whether a file has the video's whole name, how many of its folders, and its suffix."""
    pairs = zip(entry.parts[-2::-1], video.source.absolute().parts[-2::-1], strict=False)
    folders = [*(ours == theirs for ours, theirs in pairs), False].index(False)
    return entry.with_suffix("") == folder / video.name, folders, entry.stem == video.source.name


def _crop_axis(shapes: list[tuple[int, ...]], example: Path) -> int | None:
    if len(shapes[0]) == 2:
        return None
    for crops in 10, 5, 1:
        axes = [axis for axis in (0, 1) if all(shape[axis] == crops for shape in shapes)]
        if len(axes) == 1 or (axes and crops == 1):
            return axes[0]
    raise InputError(
        f"{example}: cannot tell crops from clips in {list(shapes[0])}; "
        "save the mean over crops, [clips, channels]"
    )


def _open(file: Path) -> np.ndarray:
    try:
        if file.suffix == ".txt":
            array = np.loadtxt(file, np.float32, ndmin=2)
        else:
            array = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{file}: not a readable array of features ({error})") from error
    if array.dtype.kind != "f" or array.ndim not in (2, 3) or not array.size:
        found = f"{array.dtype} {list(array.shape)}"
        raise InputError(f"{file}: holds {found}; expected floats [clips, crops, channels]")
    return np.asarray(array)
