"""A video with its score drawn under the picture."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vad_jax.evaluation.events import ALARM
from vad_jax.report.page import Track
from vad_jax.video.decode import read_frames
from vad_jax.video.encode import write_video
from vad_jax.video.pixels import to_pixels
from vad_jax.video.sources import Source
from vad_jax.video.timeline import resample

WIDTH, STRIP = 640, 96


def render_video(path: Path, source: Source, track: Track, scores: np.ndarray) -> None:
    """Writes an MP4 at 30 fps, 640 pixels wide."""
    write_video(path, _frames(source, track, scores))


def _frames(source: Source, track: Track, scores: np.ndarray) -> Iterator[np.ndarray]:
    plot, size = _plot(track.curve), None
    timed = resample(read_frames(source, threads=0))
    # How many of its last frames a damaged video gives can depend on the number of threads.
    for (frame, start, _, repeats), score in zip(timed, scores, strict=False):
        if size is None:
            height, width, _ = to_pixels(frame).shape
            size = (min(max(2, round(WIDTH * height / width / 2) * 2), 4 * WIDTH), WIDTH)
        if repeats:
            draw = ImageDraw.Draw(strip := plot.copy())
            x = WIDTH * start / (track.seconds or 1)
            draw.line([(x, 0), (x, STRIP)], "#1c2430", 2)
            draw.text(
                (6, 2), f"{score:.2f}", "#c0392b" if score >= ALARM else "#1c2430", font_size=18
            )
            yield from [np.vstack([to_pixels(frame, size), np.asarray(strip)])] * repeats


def _plot(curve: np.ndarray) -> Image.Image:
    draw = ImageDraw.Draw(plot := Image.new("RGB", (WIDTH, STRIP), "#f5f7fa"))
    heights = 4 + (STRIP - 8) * (1 - curve)
    points = list(zip(np.linspace(0, WIDTH, len(curve)).tolist(), heights.tolist(), strict=True))
    draw.polygon([(0, STRIP), *points, (WIDTH, STRIP)], "#cddaef")
    draw.line(points, "#1f5fbf", 2)
    draw.line([(0, STRIP / 2), (WIDTH, STRIP / 2)], "#c0392b")
    return plot
