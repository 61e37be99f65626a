"""Feature files on disk, ours or another tool's."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from vad_jax.data.matching import match_files
from vad_jax.data.record import Video
from vad_jax.data.sidecar import Sidecar, read_sidecar
from vad_jax.digests import sample_digest
from vad_jax.errors import InputError, raise_all
from vad_jax.files import read_array
from vad_jax.progress import counted, say
from vad_jax.video.decode import claimed_frames, count_frames

POOLED_ROWS = 32
CLIP = 16  # The frames that a row of another tool's features or scores usually stands for.
SPANS = (1, 2, 4, 8, CLIP, 32, 64)
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Stored:
    """One video's features in one folder.

    Attributes:
        files: one file, or one per crop.
        rows: the number of clips or, if `pooled`, of segments.
        crop_axis: where the arrays have one.
        span: the frames of a row of another tool's clips, if anything tells.
    """

    files: tuple[Path, ...]
    rows: int
    channels: int
    crop_axis: int | None
    pooled: bool
    sidecar: Sidecar | None
    span: int | None = None

    def load(self, mean: bool = True) -> np.ndarray:
        """float32 [rows, crops, channels]. With `mean`, the one crop is the mean of all."""

        def part(start: int) -> np.ndarray:
            """It maps the files anew, so that only this part of a long video is in memory."""
            axis, arrays = self.crop_axis, map(_open, self.files)
            crops = [x[:, None] if axis is None else x.swapaxes(axis, 1) for x in arrays]
            rows = np.concatenate([x[start : start + ROWS_AT_ONCE] for x in crops], axis=1)
            return rows.mean(1, np.float32, keepdims=True) if mean else rows.astype(np.float32)

        with np.errstate(all="ignore"):
            features = np.concatenate([part(x) for x in range(0, self.rows, ROWS_AT_ONCE)])
        if not np.isfinite(features).all():
            raise InputError(f"{self.files[0]}: holds NaN or infinity; extract it again")
        return features


class Features:
    """Folders of ready-made features for a dataset. With no folder, it is false.

    Each folder's layout is settled by the files of a split together: tools often pool the
    training videos and not the test videos.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        videos: Sequence[Video],
        crop_axis: int | None = None,
        frames_per_row: int | None = None,
    ) -> None:
        self.folders, self._videos = folders, videos
        if frames_per_row is not None and frames_per_row < 1:
            raise InputError(f"frames_per_row is {frames_per_row}; it must be at least 1")
        self._found: list[dict[str, Stored | InputError]] = [{} for _ in folders]
        for folder, found in zip(folders, self._found, strict=True):
            files = match_files(folder, videos)
            described: dict[Video, Stored | InputError] = {}
            for split in {video.split for video in files}:
                side = {video: x for video, x in files.items() if video.split == split}
                described |= describe(side, crop_axis)
            found |= {v.name: x for v, x in _with_spans(described, frames_per_row).items()}
        if len({x.span for video in videos for x in self.present(video)} - {None}) > 1:
            raise InputError(f"{folders[0]}: the folders' rows span different numbers of frames")

    def __bool__(self) -> bool:
        return bool(self.folders)

    def of(self, videos: Sequence[Video]) -> list[list[Stored]]:
        """Each folder's features of each video."""
        if any(self._faults(videos, videos)):
            self.check(videos, videos)
        entries = ([found[video.name] for video in videos] for found in self._found)
        return [[entry for entry in row if isinstance(entry, Stored)] for row in entries]

    def check(self, needed: Sequence[Video], videos: Sequence[Video]) -> None:
        """Lists what is missing for `needed`, and every fault in the files of `videos`.

        Reading all values is slow, so it is done here only if there is already a fault.
        """
        if faults := list(self._faults(needed, videos)):
            raise_all(faults + self.unreadable(videos))

    def count_estimated(self, videos: Sequence[Video]) -> int:
        """How many frame counts must be estimated from clips. Pooled features give no estimate."""
        unstated = [video for video in videos if not (video.frames or video.source.exists())]
        estimated = [v for v in unstated if not any(entry.sidecar for entry in self.present(v))]
        raise_all([
            f"{entry.files[0]}: pooled features do not tell how many frames {video.name} "
            "has; supply the video, or its count in a manifest's frames column"
            for video in estimated
            for entry in self.present(video)
            if entry.pooled
        ])  # fmt: skip
        if any(v.events and x.span is None for v in estimated for x in self.present(v)):
            self._require_usual_span()
        return len(estimated)

    def _require_usual_span(self) -> None:
        """Where events are the only evidence, they must fit 16 frames a row and not also fit 8."""
        marked = [
            (v, x) for v in self._videos for x in self.present(v) if v.events and not x.pooled
        ]
        ends = [(max(end for _, end in video.events), x.rows) for video, x in marked]
        fit_fewer = all(end <= rows * CLIP / 2 + 1 for end, rows in ends)
        if fit_fewer or any(end > (rows + 1) * CLIP for end, rows in ends):
            raise InputError(
                f"{self.folders[0]}: nothing tells how many frames a row stands for; give "
                "the setting `frames_per_row`, the videos, or a manifest's frames column"
            )

    def contents(self, video: Video) -> list[str]:
        """Digests that a copy of the video, or of its features, shares under any name."""
        paths = [video.source, *(entry.files[0] for entry in self.present(video))]
        sources = [entry.sidecar.content for entry in self.present(video) if entry.sidecar]
        return [sample_digest(path) for path in paths if path.exists()] + sources

    def unreadable(self, videos: Sequence[Video]) -> list[InputError | str]:
        faults: list[InputError | str] = []
        for entry in (entry for video in videos for entry in self.present(video)):
            try:
                entry.load()
            except InputError as error:
                faults.append(error)
        return faults

    def present(self, video: Video) -> list[Stored]:
        return [x for found in self._found if isinstance(x := found.get(video.name), Stored)]

    def _faults(
        self, needed: Sequence[Video], videos: Sequence[Video]
    ) -> Iterator[InputError | str]:
        for folder, found in zip(self.folders, self._found, strict=True):
            yield from (
                f"{folder}: no features for {v.name}" for v in needed if v.name not in found
            )
            yield from (e for v in videos if isinstance(e := found.get(v.name), InputError))


def describe(
    entries: Mapping[Video, tuple[Path, ...]], crop_axis: int | None = None
) -> dict[Video, Stored | InputError]:
    """Reads the headers of one set of features: each video's layout, or what is wrong with it."""
    found: dict[Video, Stored | InputError] = {}
    shapes, sidecars = {}, {}
    for video, files in entries.items():
        try:
            (shape, *others) = {_open(file).shape for file in files}
            if others:
                raise InputError(f"{files[0]}: its other crops have other shapes")
            sidecars[video], shapes[video] = read_sidecar(files[0]), shape
        except InputError as error:
            found[video] = error
    if not shapes:
        return found
    kinds = {v: (len(s), s[-1], (x := sidecars[v]) and x.extraction) for v, s in shapes.items()}
    [(usual, _)] = Counter(kinds.values()).most_common(1)
    for video in (video for video, kind in kinds.items() if kind != usual):
        names = [
            f"{axes} axes and {width} channels, from {extraction or 'another tool'}"
            for axes, width, extraction in (kinds[video], usual)
        ]
        message = f"{entries[video][0]} has {names[0]}, but others have {names[1]}"
        found[video] = InputError(f"{message}; extract them alike")
        del shapes[video]

    axes, channels, ours = usual
    if axes == 2 or ours:
        crop_axis = None if axes == 2 else 1
    elif crop_axis is None:
        crop_axis = _crop_axis(list(shapes.values()), entries[next(iter(shapes))][0])
    rows = {video: shape[crop_axis == 0] for video, shape in shapes.items()}
    pooled = not ours and set(rows.values()) == {POOLED_ROWS}
    for video, count in rows.items():
        sidecar = sidecars[video]
        found[video] = Stored(entries[video], count, channels, crop_axis, pooled, sidecar)
        if sidecar and len(sidecar.frames_per_clip) != count:
            found[video] = InputError(
                f"{entries[video][0]}: does not fit its sidecar; extract it again"
            )
    return found


def fits(rows: int, frames: int, span: int = CLIP) -> bool:
    """Other tools pad or drop a last, short clip, and some drop a whole one."""
    return abs(frames - rows * span) <= max(2 * span, CLIP)


def settle_span(counts: Sequence[tuple[int, int]]) -> int:
    """The frames per row that best fit some videos' counts of rows and of frames."""
    if all(fits(rows, frames) and (rows - 1) * CLIP <= frames for rows, frames in counts):
        return CLIP

    def errors(span: int) -> tuple[int, int]:
        gaps = [abs(frames - rows * span) for rows, frames in counts]
        return sum(not fits(*count, span) for count in counts), sum(gaps)

    best = min(SPANS, key=errors)
    return best if 2 * errors(best)[0] < len(counts) else CLIP


def frames_per_clip(clips: int, frames: int, span: int = CLIP) -> np.ndarray:
    """For another tool's clips. The last takes whatever frames remain."""
    return np.diff(np.minimum(np.arange(clips) * span, frames), append=frames)


def spread(scores: np.ndarray, frames: int) -> np.ndarray:
    """Segments' scores, spread evenly over the frames."""
    return scores[np.arange(frames) * len(scores) // frames]


def _with_spans(
    found: Mapping[Video, Stored | InputError], span: int | None
) -> dict[Video, Stored | InputError]:
    """Settles the frames per row of another tool's clips from the whole set, unless it is given."""
    clips = {
        v: x for v, x in found.items() if isinstance(x, Stored) and not (x.sidecar or x.pooled)
    }
    frames = {v: count for v in clips if (count := claimed_frames(v.source) or v.frames)}
    if not frames:  # Some containers state no count.
        present = (video for video in clips if video.source.exists())
        frames = {video: count_frames(video.source) for video in islice(present, 5)}
    if frames and not span:
        span = settle_span([(clips[video].rows, count) for video, count in frames.items()])
        if span != CLIP:
            say(f"these features have a row per {counted(span, 'frame')}")
    settled = {**found, **{video: replace(x, span=span) for video, x in clips.items()}}
    for video, count in frames.items():
        if not fits(clips[video].rows, count, span or CLIP) and video.source.exists():
            count = count_frames(video.source)  # Headers can be wrong.
        if not fits(clips[video].rows, count, span or CLIP):
            settled[video] = misfit(replace(clips[video], span=span), video, count)
    return settled


def misfit(stored: Stored, video: Video, frames: int) -> InputError:
    return InputError(
        f"{stored.files[0]}: {stored.rows} rows of {stored.span or CLIP} frames do not fit the "
        f"{frames} frames of {video.name}; extract it again, or give the setting `frames_per_row`"
    )


def _crop_axis(shapes: list[tuple[int, ...]], example: Path) -> int:
    for crops in 10, 5, 1:
        axes = [axis for axis in (0, 1) if all(shape[axis] == crops for shape in shapes)]
        if len(axes) == 1 or (axes and crops == 1):
            return axes[0]
    raise InputError(
        f"{example}: cannot tell crops from clips in {list(shapes[0])}; train with "
        "the setting `crop_axis` 0 for [crops, clips, channels] or 1 for crops second"
    )


def _open(file: Path) -> np.ndarray:
    array = read_array(file)
    if array.dtype.kind != "f" or array.ndim not in (2, 3) or not array.size:
        found = f"{array.dtype} {list(array.shape)}"
        raise InputError(f"{file}: holds {found}; expected floats [clips, crops, channels]")
    return array
