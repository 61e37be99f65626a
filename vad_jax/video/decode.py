"""Decoding a source into timed frames, and frames into RGB pixels."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from vad_jax.errors import InputError
from vad_jax.progress import say
from vad_jax.video.sources import frame_files
from vad_jax.video.timeline import RATE

Frame = av.VideoFrame | Path
Size = tuple[int, int]

# Containers that hold their own pictures. A playlist would make FFmpeg open other files or URLs.
_OPTIONS = {
    "format_whitelist": "asf,avi,dhav,flv,h264,hevc,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg",
    "protocol_whitelist": "file",
}
# From RGB to RGB, these come within 0.12 grey levels of Pillow's bilinear filter, on average.
_LIKE_PILLOW = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP


class _Reformatters(threading.local):
    """Setting one up costs more than using it, so each thread keeps its own."""

    def __init__(self) -> None:
        self.colour, self.size = VideoReformatter(), VideoReformatter()


_reformatters = _Reformatters()


def read_frames(source: Path, threads: int = 1) -> Iterator[tuple[Frame, float, float]]:
    """Each frame, with its start and its nominal end in seconds after the first frame."""
    if source.is_dir():
        for index, file in enumerate(frame_files(source)):
            yield _stand_in(file), index / RATE, (index + 1) / RATE
        return
    count, origin, time, reached = 0, None, 0.0, 0.0
    with _open(source) as (container, stream):
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        period = 1 / float(stream.guessed_rate or stream.average_rate or RATE)
        try:
            for frame, stamp in _stamped(container, stream):
                expected = time + period if count else 0.0
                if stamp is not None and (origin is None or stamp - origin < time - 1):
                    origin = stamp - expected  # The first frame, or a clock that was reset.
                given = None if stamp is None or origin is None else stamp - origin
                time = given if given is not None and given > time else expected
                count, reached = count + 1, time + period + (origin or 0)
                yield frame, time, time + period
        except (av.FFmpegError, EOFError) as error:
            raise _damaged(source, count, getattr(error, "strerror", str(error))) from error
        if reached < (promised := _promised_end(container, stream)) - max(0.5, 2 * period):
            raise _damaged(source, count, f"it ends at {reached:.1f} of {promised:.1f} s")
    if not count:
        raise InputError(f"{source}: holds no frames")


def _stamped(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float | None]]:
    # AVI keeps no times of display, and those that FFmpeg makes up are in the order of decoding.
    by_decoding, unit = container.format.name == "avi", float(stream.time_base or 0)
    for packet in container.demux(stream):
        if packet.is_corrupt:
            raise EOFError("a packet is incomplete")
        for frame in packet.decode():
            stamp = frame.dts if by_decoding else frame.pts
            yield frame, None if stamp is None else stamp * unit


def _promised_end(container: InputContainer, stream: av.VideoStream) -> float:
    """When the pictures should end, for the containers that FFmpeg lets stop short in silence."""
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0)
    clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0


def count_frames(source: Path) -> int:
    return sum(1 for _ in read_frames(source, threads=0))


def estimate_seconds(source: Path) -> float:
    """The length that the header claims, or 0. It is good for a progress bar and no more."""
    try:
        if source.is_dir():
            return len(frame_files(source)) / RATE
        with _open(source) as (container, _):
            return (container.duration or 0) / av.time_base
    except InputError:
        return 0


def to_pixels(frame: Frame, size: Size | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3]. Converts before it resizes, as the field does."""
    if isinstance(frame, Path):
        rgb, turns = av.VideoFrame.from_ndarray(_read_image(frame), format="rgb24"), 0
    else:
        rgb = _reformatters.colour.reformat(frame, format="rgb24", threads=1)
        turns = round(frame.rotation / 90) % 4
    if turns:
        upright = np.ascontiguousarray(np.rot90(rgb.to_ndarray(), turns), np.uint8)
        rgb = av.VideoFrame.from_ndarray(upright, format="rgb24")
    height, width = size or (rgb.height, rgb.width)
    resized = _reformatters.size.reformat(rgb, width, height, interpolation=_LIKE_PILLOW, threads=1)
    return resized.to_ndarray()


@contextmanager
def _open(source: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    if not source.is_file():
        raise InputError(f"{source}: no such file or folder")
    try:
        container = av.open(f"file:{source}", container_options=_OPTIONS)
    except av.FFmpegError as error:
        raise InputError(f"{source}: not a readable video ({error.strerror})") from error
    with container:
        moving = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not moving or moving[0].cctx is None:
            raise InputError(f"{source}: has no video track that FFmpeg can decode")
        yield container, moving[0]


def _stand_in(file: Path) -> Path:
    """One frame is cut short in UCSD Ped1's archive. Dropping it would shift the labels."""
    if file.parts[-2:] == ("Test017", "142.tif"):
        try:
            _read_image(file)
        except InputError:
            say(f"{file} is truncated, as in UCSD Ped1's archive; repeating frame 141")
            return file.with_name("141.tif")
    return file


def _read_image(file: Path) -> np.ndarray:
    try:
        with Image.open(file, formats=["BMP", "JPEG", "PNG", "TIFF"]) as image:
            if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: not a readable image ({error})") from error


def _damaged(source: Path, count: int, cause: str | None) -> InputError:
    return InputError(f"{source}: damaged after frame {count} ({cause}); repair or replace it")
