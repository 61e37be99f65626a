"""Decoding a source into timed frames."""

import re
from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from vad_jax.errors import InputError
from vad_jax.progress import say
from vad_jax.video.pixels import MAX_PIXELS, TOO_LARGE, Frame, check_size, read_image, to_pixels
from vad_jax.video.sources import AtRate, Frames, Source, frame_files
from vad_jax.video.timeline import MAX_SECONDS, RATE, Damage

Timed = tuple[Frame, float, float]
Stamped = tuple[av.VideoFrame, float | None]

# Containers that hold their own pictures. A playlist would make FFmpeg open other files or URLs.
CONTAINERS = "asf,avi,dhav,flv,gif,h264,hevc,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
DECODING = {"max_pixels": str(MAX_PIXELS)}
MAX_LOST_SECONDS = 60  # A longer jump is a gap between recordings, or a wrong timestamp.
_LOCAL = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}

say_once = cache(say)  # Some commands read a video twice.


class _Decoded(NamedTuple):
    """A frame, or None at the end, and what went wrong since the frame before."""

    frame: av.VideoFrame | None
    stamp: float | None
    skipped: Sequence[float | None]  # The stamps of packets that gave no frame.
    bad_packet: bool  # By the container.
    bad_picture: bool  # By the decoder.


def read_frames(source: Source, threads: int = 1, damage: Damage | None = None) -> Iterator[Timed]:
    """Each frame, with its start and its nominal end in seconds after the first frame.

    A frame that is lost repeats the one before it. Damage is printed, and added to `damage`.
    """
    if isinstance(source, Frames):
        yield from _at_rate(source.pixels, source.rate)
        return
    path, rate = (source.path, source.rate) if isinstance(source, AtRate) else (source, None)
    if path.is_dir():
        yield from _at_rate(map(_stand_in, frame_files(path)), rate or RATE)
        return
    damage, timed = damage or Damage(), None
    with _open(path) as (container, stream):
        sized = stream.cctx.width > 0  # FFmpeg forgets a size that is past its limit.
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        if _is_raw(stream) and not (stream.cctx.framerate or rate):
            say_once(f"{path}: states no frame rate; assuming {1 / _period(stream):g} fps")
        for timed in timed_frames(container, stream, damage, rate):
            yield timed
    if timed is None:
        cause = "holds no frame that decodes" if sized else f"has no size, or one {TOO_LARGE}"
        raise InputError(f"{path}: {cause}; repair or replace it")
    if damage.found:
        say_once(f"{path}: {damage}")


def _at_rate(frames: Iterable[Frame], rate: float) -> Iterator[Timed]:
    return ((frame, n / rate, (n + 1) / rate) for n, frame in enumerate(frames))


def _is_raw(stream: av.VideoStream) -> bool:
    """Whether it is in no container, and so has no timestamps."""
    return bool(stream.container.format.flags & av.format.Flags.no_timestamps.value)


def _period(stream: av.VideoStream, rate: float | None = None) -> float:
    # FFmpeg's guess for a slow raw H.264 stream is its rate of fields, twice that of its frames.
    stated = (stream.cctx.framerate or rate) if _is_raw(stream) else None
    return 1 / float(stated or stream.guessed_rate or stream.average_rate or RATE)


def _stamp(item: av.Packet | av.VideoFrame, stream: av.VideoStream) -> float | None:
    # AVI keeps no times of display, and those that FFmpeg makes up are in the order of decoding.
    stamp = item.dts if stream.container.format.name == "avi" else item.pts
    return None if stamp is None else stamp * float(stream.time_base or 0)


def timed_frames(
    container: InputContainer,
    stream: av.VideoStream,
    damage: Damage | None,
    rate: float | None = None,
) -> Iterator[Timed]:
    """Times only grow, whatever the stamps say. `rate` is for a raw stream that states none.

    Without `damage`, as for a stream that never ends, lost frames are left out and not recorded.
    """
    period, raw = _period(stream, rate), _is_raw(stream)
    decoded = _decode(container, stream, damage or Damage())
    if damage is None:
        frames: Iterator[Stamped] = ((x.frame, x.stamp) for x in decoded if x.frame)
    else:
        loses_packets = container.format.name in ("matroska,webm", "mpeg", "mpegts")
        frames = _fill_losses(decoded, damage, period, loses_packets)
    first, origin, time = True, None, 0.0
    for frame, stamp in frames:
        stamp = None if raw else stamp  # FFmpeg has made it up.
        expected = 0.0 if first else time + period
        if stamp is not None and (origin is None or stamp - origin < time - 1):
            origin = stamp - expected  # The first frame, or a clock that was reset.
        given = None if stamp is None or origin is None else stamp - origin
        first, time = False, given if given is not None and given > time else expected
        yield frame, time, time + period
    reached = time + period + (origin or 0)
    if damage and reached < _promised_end(container, stream) - max(0.5, 2 * period):
        damage.partial = True


def _decode(
    container: InputContainer, stream: av.VideoStream, damage: Damage
) -> Iterator[_Decoded]:
    """Goes on past errors. Frames lag behind their packets, so the two are matched by stamp."""
    waiting: list[float] = []  # The stamps of the packets that have given no frame yet, in order.
    marks: list[float] = []  # The stamps around which the container has found damage.
    failures, after_bad, unit = 0, False, float(stream.time_base or 0)
    for packet in _packets(container, stream, damage):
        if packet is not None and not packet.is_discard:
            if (sent := _stamp(packet, stream)) is not None:
                insort(waiting, sent)
            # MPEG-TS marks the packet before the one that has lost some bytes.
            if packet.is_corrupt or after_bad:
                marks += [x * unit for x in (packet.dts, packet.pts) if x is not None]
            after_bad = packet.is_corrupt
            # By default, HEVC's decoder drops damaged frames in silence.
            if packet.is_keyframe and stream.cctx.name == "hevc":
                stream.cctx.flags |= av.codec.context.Flags.output_corrupt
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            frames, failures = [], failures + 1
        for frame in frames:
            if (stamp := _stamp(frame, stream)) is None:
                skipped: Sequence[float | None] = [None] * failures
                waiting, marked = waiting[1:], False
            else:
                skipped, marked = [x for x in waiting if x < stamp], any(x <= stamp for x in marks)
                waiting, marks = [x for x in waiting if x > stamp], [x for x in marks if x > stamp]
            yield _Decoded(frame, stamp, skipped, marked, frame.is_corrupt or failures > 0)
            failures = 0
    # PyAV hides an error among the last frames of these codecs. One packet may be half a frame.
    failed = failures > 0 or (len(waiting) > 1 and stream.cctx.name in ("h264", "hevc"))
    yield _Decoded(None, None, waiting or [None] * failures, bool(marks), failed)


def _packets(
    container: InputContainer, stream: av.VideoStream, damage: Damage
) -> Iterator[av.Packet | None]:
    """As many packets as can be read, and then None, which empties the decoder."""
    try:
        for packet in container.demux(stream):
            if packet.size:
                # The file ends inside its last packet. MPEG-TS may end anywhere.
                damage.partial = packet.is_corrupt and container.format.name != "mpegts"
                yield packet
    except av.FFmpegError:
        damage.partial = True
    if container.format.name.startswith("mov") and (index := stream.index_entries):
        damage.partial |= 0 < (container.size or 0) <= index[-1].pos
    yield None


def _fill_losses(
    decoded: Iterator[_Decoded], damage: Damage, period: float, loses_packets: bool
) -> Iterator[Stamped]:
    """Repeats a frame for each one that is lost, so that later frames keep their numbers.

    Damage spreads until the next keyframe. Outside it, a jump in time is the video's own.
    Where a container `loses_packets` without trace, only the clock tells how many.
    """
    previous, count = None, 0
    before: float | None = None  # The stamp of the previous frame.
    start, certain, filled = None, False, 0  # Of the damaged span that is open.
    for frame, stamp, skipped, bad_packet, bad_picture in decoded:
        if start is None and (bad_packet or bad_picture):
            start, certain, filled = count, False, 0
        if start is not None:
            lost = [x for x in skipped if x is None or before is None or x > before]
            certain |= bad_picture or bool(lost)
            fresh = frame is None or frame.key_frame
            jump = None if stamp is None or before is None else stamp - before
            if jump is not None and jump <= 0 and filled and not fresh:
                filled -= 1  # The decoder held it back, and a repeated frame has taken its place.
                continue
            if jump is not None and loses_packets:
                lost = [None] * (round(jump / period) - 1) if jump <= MAX_LOST_SECONDS else []
            if jump is not None and fresh and not certain and not 0 < jump <= MAX_SECONDS:
                start = None  # MPEG-TS also marks the place where two recordings were joined.
            elif shown := previous or frame:
                yield from ((shown, time) for time in lost)
                count, filled = count + len(lost), filled + len(lost)
                if frame is None or (fresh and not (bad_packet or bad_picture)):
                    damage.spans.append((min(start, count - 1), count))
                    start = None
        if frame:
            yield frame, stamp
            previous, before, count = frame, stamp, count + 1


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
                return size != 0xFFFFFFFF  # An AVI that was written to a pipe promises nothing.
            file.seek(end)
    return False


def _ebml_size(file: BinaryIO) -> int:
    """The leading zeros of its first byte count the bytes that follow."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    return int.from_bytes(bytes([first & (0x7F >> more)]) + file.read(more))


def count_frames(source: Path, damage: Damage | None = None) -> int:
    return sum(1 for _ in read_frames(source, threads=0, damage=damage))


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
    path, rate = (source.path, source.rate) if isinstance(source, AtRate) else (source, RATE)
    if path.is_dir():
        return claimed_frames(path) / rate
    with suppress(InputError), _open(path) as (container, _):
        return max(0, container.duration or 0) / av.time_base
    return 0


def frame_edges(source: Path, frames: int) -> np.ndarray | None:
    """The times [frames + 1] between a file's frames; None unless it has that many.

    It decodes only where the packets' stamps do not tell, since that takes far longer.
    """
    with suppress(InputError, av.FFmpegError), _open(source) as (container, stream):
        packets = (x for x in container.demux(stream) if x.size and not x.is_discard)
        stamps = np.fromiter((_stamp(x, stream) for x in packets), float)
        times = np.sort(stamps)
        steady = (np.diff(stamps) > -1).all() and (np.diff(times) > 0).all()  # No clock was reset.
        if len(times) == frames > 1 and steady:
            return np.append(times, times[-1] + _period(stream)) - times[0]
        edges = [(start, end) for _, start, end in read_frames(source, threads=0)]
        if len(edges) == frames:
            return np.array([start for start, _ in edges] + [edges[-1][1]])
    return None


def frame_near(source: Path, share: float) -> np.ndarray | None:
    """The picture that lies this share of the way through, by seeking; None if that fails."""
    with suppress(InputError, av.FFmpegError):
        if source.is_dir():
            return to_pixels((files := frame_files(source))[int(share * len(files))])
        with _open(source) as (container, stream):
            wanted = (container.start_time or 0) + int(share * (container.duration or 0))
            container.seek(wanted)
            late = (f for f in container.decode(stream) if (f.time or 0) * av.time_base >= wanted)
            if container.duration and (frame := next(late, None)):
                return to_pixels(frame)
    return None


def video_track(container: InputContainer, name: object) -> av.VideoStream:
    moving = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    track = max(moving, key=lambda s: Disposition.default in s.disposition, default=None)
    if track is None or track.cctx is None:
        raise InputError(f"{name}: has no video track that FFmpeg can decode")
    check_size(name, track.cctx.width, track.cctx.height)
    return track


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
