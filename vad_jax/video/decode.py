"""Decoding a source into timed frames."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from vad_jax.errors import InputError
from vad_jax.progress import say
from vad_jax.video.pixels import MAX_PIXELS, TOO_LARGE, Frame, check_size, read_image
from vad_jax.video.sources import Frames, Source, frame_files
from vad_jax.video.timeline import RATE

Timed = tuple[Frame, float, float]

# Containers that hold their own pictures. A playlist would make FFmpeg open other files or URLs.
CONTAINERS = "asf,avi,dhav,flv,h264,hevc,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
DECODING = {"max_pixels": str(MAX_PIXELS)}
_LOCAL = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}


def read_frames(source: Source, threads: int = 1) -> Iterator[Timed]:
    """Each frame, with its start and its nominal end in seconds after the first frame."""
    if isinstance(source, Frames):
        yield from (
            (x, n / source.rate, (n + 1) / source.rate) for n, x in enumerate(source.pixels)
        )
        return
    if source.is_dir():
        for index, file in enumerate(frame_files(source)):
            yield _stand_in(file), index / RATE, (index + 1) / RATE
        return
    count = 0
    with _open(source) as (container, stream):
        sized = stream.cctx.width > 0  # FFmpeg forgets a size that is past its limit.
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        try:
            for timed in timed_frames(container, stream):
                count += 1
                yield timed
        except (av.FFmpegError, EOFError) as error:
            cause = (
                getattr(error, "strerror", error) if count or sized else f"no size, or {TOO_LARGE}"
            )
            raise InputError(
                f"{source}: damaged after frame {count} ({cause}); repair or replace it"
            ) from error
    if not count:
        raise InputError(f"{source}: holds no frames")


def timed_frames(
    container: InputContainer, stream: av.VideoStream, strict: bool = True
) -> Iterator[Timed]:
    """Times only grow, whatever the stamps say. If `strict`, damage and an early end are errors."""
    period = 1 / float(stream.guessed_rate or stream.average_rate or RATE)
    first, origin, time = True, None, 0.0
    for frame, stamp in _stamped(container, stream, strict):
        expected = 0.0 if first else time + period
        if stamp is not None and (origin is None or stamp - origin < time - 1):
            origin = stamp - expected  # The first frame, or a clock that was reset.
        given = None if stamp is None or origin is None else stamp - origin
        first, time = False, given if given is not None and given > time else expected
        yield frame, time, time + period
    reached = time + period + (origin or 0)
    if strict and reached < (promised := _promised_end(container, stream)) - max(0.5, 2 * period):
        raise EOFError(f"it ends at {reached:.1f} of {promised:.1f} s")


def _stamped(
    container: InputContainer, stream: av.VideoStream, strict: bool
) -> Iterator[tuple[av.VideoFrame, float | None]]:
    # AVI keeps no times of display, and those that FFmpeg makes up are in the order of decoding.
    by_decoding, unit = container.format.name == "avi", float(stream.time_base or 0)
    for packet in container.demux(stream):
        # MPEG-TS also marks the packet where two recordings were joined.
        if strict and packet.is_corrupt and container.format.name != "mpegts":
            raise EOFError("a packet is incomplete")
        with nullcontext() if strict else suppress(av.InvalidDataError):
            for frame in packet.decode():
                if strict and frame.is_corrupt:
                    raise EOFError("part of a picture is missing")
                stamp = frame.dts if by_decoding else frame.pts
                yield frame, None if stamp is None else stamp * unit


def _promised_end(container: InputContainer, stream: av.VideoStream) -> float:
    """When the pictures should end, for the containers that FFmpeg lets stop short in silence."""
    path, length = Path(container.name.removeprefix("file:")), container.duration or 0
    if container.format.name == "avi" and _is_cut_short(path):
        return stream.frames * float(stream.time_base or 0)
    if container.format.name.startswith("matroska") and _is_cut_short(path):
        return length / av.time_base
    clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    tagged = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0
    return min(tagged, length / av.time_base)  # Editors leave stale tags.


def _is_cut_short(path: Path) -> bool:
    """Whether an AVI or Matroska file lacks bytes that it promises. A stream counts as cut."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        while (mark := file.read(4)) in (b"RIFF", b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):
            size = int.from_bytes(file.read(4), "little") if mark == b"RIFF" else _ebml_size(file)
            if (end := file.tell() + size) > path.stat().st_size:
                return True
            file.seek(end)
    return False


def _ebml_size(file: BinaryIO) -> int:
    """The leading zeros of its first byte count the bytes that follow."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    return int.from_bytes(bytes([first & (0x7F >> more)]) + file.read(more))


def count_frames(source: Path) -> int:
    return sum(1 for _ in read_frames(source, threads=0))


def claimed_frames(source: Path) -> int:
    """The count that the header claims, or 0."""
    with suppress(InputError):
        if source.is_dir():
            return len(frame_files(source))
        with _open(source) as (_, stream):
            return stream.frames
    return 0


def estimate_seconds(source: Source) -> float:
    """The length that the header claims, or 0. It is good for planning and no more."""
    if isinstance(source, Frames):
        return len(source.pixels) / source.rate
    if source.is_dir():
        return claimed_frames(source) / RATE
    with suppress(InputError), _open(source) as (container, _):
        return max(0, container.duration or 0) / av.time_base
    return 0


def frame_near(source: Path, share: float) -> Frame | None:
    """The frame that lies this share of the way through, by seeking; None if that fails."""
    with suppress(InputError, av.FFmpegError):
        if source.is_dir():
            return (files := frame_files(source))[int(share * len(files))]
        with _open(source) as (container, stream):
            wanted = (container.start_time or 0) + int(share * (container.duration or 0))
            container.seek(wanted)
            late = (f for f in container.decode(stream) if (f.time or 0) * av.time_base >= wanted)
            return next(late, None) if container.duration else None
    return None


def video_track(container: InputContainer, name: object) -> av.VideoStream:
    moving = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not moving or moving[0].cctx is None:
        raise InputError(f"{name}: has no video track that FFmpeg can decode")
    check_size(name, moving[0].cctx.width, moving[0].cctx.height)
    return moving[0]


@contextmanager
def _open(source: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    if not source.is_file():
        raise InputError(f"{source}: no such file or folder")
    try:
        container = av.open(f"file:{source}", options=DECODING, container_options=_LOCAL)
    except av.FFmpegError as error:
        raise InputError(f"{source}: not a readable video ({error.strerror})") from error
    with container:
        yield container, video_track(container, source)


def _stand_in(file: Path) -> Path:
    """One frame is cut short in UCSD Ped1's archive. Dropping it would shift the labels."""
    if file.parts[-2:] == ("Test017", "142.tif"):
        try:
            read_image(file)
        except InputError:
            say(f"{file} is truncated, as in UCSD Ped1's archive; repeating frame 141")
            return file.with_name("141.tif")
    return file
