"""What `vad-jax shots` writes: the list of shots, their keyframes and a plot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from vad_jax.data.record import number, to_numbers
from vad_jax.errors import InputError, raise_all
from vad_jax.files import atomic, read_record, write_json
from vad_jax.video.decode import read_frames
from vad_jax.video.pixels import to_pixels
from vad_jax.video.shots import Segmentation, find_shots
from vad_jax.video.sources import find_videos
from vad_jax.video.timeline import CUT_SHORT


def write_all_shots(path: Path, out: Path) -> Iterator[tuple[Path, Segmentation]]:
    """Each video's folder of results, and its shots, as it finishes."""
    names, sources = zip(*find_videos([path]).items(), strict=True)
    problems = []
    for index, found, timeline in find_shots(sources, "shots"):
        _write_shots(
            folder := out if sources == (path,) else out / names[index], sources[index], found
        )
        yield folder, found
        if timeline.damage.partial:
            problems.append(f"{sources[index]}: {CUT_SHORT}")
    raise_all(problems)


def _write_shots(out: Path, source: Path, found: Segmentation) -> None:
    def picture(frame_number: int) -> Path:
        return out / "keyframes" / f"frame{frame_number:07}.jpg"

    if source.resolve() == (out / "keyframes").resolve():
        raise InputError(f"{source}: its keyframes would overwrite it; choose another folder")
    for shot in read_record(out / "shots.json", "keyframes"):
        for earlier in shot["keyframes"]:
            picture(earlier).unlink(missing_ok=True)
    keyframes = set(found.keyframes)
    for index, (frame, _, _) in enumerate(read_frames(source, threads=0)):
        if index in keyframes:
            with atomic(picture(number(index))) as partial:
                Image.fromarray(to_pixels(frame)).save(partial, "JPEG", quality=90)
    with atomic(out / "differences.png") as partial:
        _plot(found).savefig(partial, format="png", dpi=150)
    rows = [
        dict(zip(("start_frame", "end_frame"), to_numbers(shot.span), strict=True))
        | {"keyframes": list(map(number, shot.keyframes)), "dynamic": shot.dynamic}
        for shot in found.shots
    ]
    write_json(out / "shots.json", rows)


def _plot(found: Segmentation) -> Figure:
    figure = Figure((9, 3))  # A computed layout would draw it twice.
    axes = figure.add_axes((0.07, 0.16, 0.9, 0.72))
    # Drawn at the later frame of each pair, and as the peak of each run of frames in a long video.
    starts = np.arange(0, len(found.differences), len(found.differences) // 4000 + 1)
    peaks = np.maximum.reduceat(found.differences, starts)
    axes.plot(number(1) + starts, peaks, linewidth=0.8, label="χ² difference")
    axes.axhline(found.threshold, color="tab:red", linestyle="--", label="threshold")
    cuts = np.array([shot.span[0] for shot in found.shots[1:]], int)
    axes.plot(number(0) + cuts, found.differences[cuts - 1], "kv", label="cut")
    axes.set(xlabel="frame", ylim=(0, None))
    figure.legend(loc="upper center", ncols=3, frameon=False)
    return figure
