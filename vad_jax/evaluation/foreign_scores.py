"""Another tool's scores, per frame, clip or segment, as one score per frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vad_jax.data.matching import match_files
from vad_jax.data.record import Video
from vad_jax.data.stored import CLIP, fits, frames_per_clip, settle_span, spread
from vad_jax.errors import InputError, raise_all
from vad_jax.evaluation.tables import HEADER
from vad_jax.files import read_array, read_text
from vad_jax.progress import counted
from vad_jax.video.decode import count_frames
from vad_jax.video.timeline import Damage


def read_scores(
    folder: Path, videos: Sequence[Video], damage: Mapping[str, Damage]
) -> tuple[list[np.ndarray], str]:
    """Each video's frame scores, and what the files hold. All of them together settle that.

    Counting a video's frames fills in its `damage`.
    """
    files = match_files(folder, videos, (".csv", ".npy", ".txt", ".mat"))
    problems: list[InputError | str] = []
    rows, counts = [], []
    for video in videos:
        try:
            if video not in files:
                raise InputError(f"{folder}: no scores for {video.name}")
            rows.append(_read(files[video]))
            counts.append(
                count_frames(video.source, damage[video.name])
                if video.source.exists()
                else video.frames or 0
            )
        except InputError as error:
            problems.append(error)
    raise_all(problems)
    if not all(counts) and not all(video.annotated for video in videos):
        return rows, "frame"  # Only each video's highest score will count.
    raise_all([
        f"{video.name}: its frame count is unknown; supply the video, or a manifest's frames column"
        for video, frames in zip(videos, counts, strict=True)
        if not frames
    ])  # fmt: skip

    pairs = list(zip(rows, counts, strict=True))
    # Tools that repeat each clip's score 16 times are off by the last, short clip.
    by_frame = [len(x) == n or (len(x) % CLIP == 0 and fits(len(x) // CLIP, n)) for x, n in pairs]
    alike = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(set(counts)) > 1
    span = CLIP if alike else settle_span([(len(x), n) for x, n in pairs])
    by_clip, clip = [fits(len(x), n, span) for x, n in pairs], counted(span, "frame")
    if all(by_frame) and not alike:
        return [x.take(np.arange(n), mode="clip") for x, n in pairs], "frame"
    if all(by_clip):
        return [np.repeat(x, frames_per_clip(len(x), n, span)) for x, n in pairs], clip
    if len(set(map(len, rows))) > 1:
        fitting, unit = max((by_frame, "frame"), (by_clip, clip), key=lambda p: sum(p[0]))
        raise_all([
            f"{files[video][0]}: {len(x)} scores are not one per {unit} of its {n} frames"
            for video, (x, n), ok in zip(videos, pairs, fitting, strict=True)
            if not ok
        ])  # fmt: skip
    return [spread(x, n) for x, n in pairs], "segment"


def _read(files: Sequence[Path]) -> np.ndarray:
    """The mean of a file per crop, or the one file's values."""
    arrays = [_values(file) for file in files]
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"{files[0]}: its other crops have other lengths")
    return np.mean(arrays, axis=0)


def _values(file: Path) -> np.ndarray:
    if file.suffix == ".csv" and (lines := read_text(file).splitlines())[:1] == [HEADER.strip()]:
        try:
            array = np.loadtxt(lines[1:], delimiter=",", usecols=2)
        except ValueError as error:
            raise InputError(f"{file}: not a table of {HEADER.strip()} ({error})") from error
    else:
        array = read_array(file)
    if array.dtype.kind not in "biuf" or not array.size or array.squeeze().ndim > 1:
        raise InputError(
            f"{file}: holds {array.dtype} {list(array.shape)}; expected one row of scores"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{file}: holds NaN or infinity")
    return array.ravel().astype(np.result_type(array.dtype, np.float32))
