"""A stream, a camera or a file played at its own speed, as clips that are ready when they end."""

import re
import ssl
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Condition, Event, Thread
from typing import NamedTuple

import av
import numpy as np

from vad_jax.errors import InputError
from vad_jax.progress import say
from vad_jax.video.clips import Clips
from vad_jax.video.decode import CONTAINERS, DECODING, Timed, read_frames, timed_frames, video_track
from vad_jax.video.pixels import NO_RGB, to_pixels
from vad_jax.video.timeline import CUT_SHORT, MAX_SECONDS, RATE, Damage, resample

SILENCE_SECONDS = 10
RETRY_SECONDS = 1


class Stamp(NamedTuple):
    """A source frame: its index and times since watching began, and the tick that shows it."""

    index: int  # type: ignore[assignment]
    start: float
    end: float
    tick: int
    arrived: float  # By `time.monotonic`.


@dataclass(frozen=True)
class LiveClip:
    tick: int
    pixels: np.ndarray
    frames: list[Stamp]


def is_address(source: str) -> bool:
    return bool(re.match(r"(rtsp|http)s?://", source, re.IGNORECASE))


def _network_options(address: str) -> dict[str, str]:
    scheme = address.partition(":")[0].lower()
    options = {
        "format_whitelist": f"{CONTAINERS},mpjpeg,rtsp",
        "protocol_whitelist": "crypto,http,https,rtp,rtsp,rtsps,tcp,tls,udp",
        "analyzeduration": "500000",
    }
    if scheme == "rtsp":
        options["rtsp_flags"] = "prefer_tcp"
    # PyAV's own FFmpeg looks for certificates where the machine that built it kept them.
    if scheme.endswith("s") and (certificates := ssl.get_default_verify_paths().cafile):
        options["ca_file"] = certificates
    return options


def _without_jumps(frames: Iterator[Timed]) -> Iterator[Timed]:
    """A gap in a camera's clock counts only as far as that time has really passed."""
    began, ahead, reached = time.monotonic(), 0.0, 0.0
    for frame, start, end in frames:
        # The first frames come at once, however slow the camera is.
        latest = max(reached, time.monotonic() - began)
        if start - ahead > latest + SILENCE_SECONDS:
            ahead = start - latest
        reached = end - ahead
        yield frame, start - ahead, reached


def _by_arrival(frames: Iterator[Timed]) -> Iterator[Timed]:
    """A stream of JPEGs has no clock, and FFmpeg would assume 25 fps."""
    began = None
    for frame, _, _ in frames:
        now = time.monotonic()
        began = began or now
        yield frame, now - began, now - began + 1 / RATE


class Feed:
    """Reads a source in a thread that never waits for its clips to be taken.

    Iterating gives clips, and None where the footage broke off or ended.
    """

    def __init__(self, source: str, clips: Clips) -> None:
        if not (is_address(source) or Path(source).exists()):  # It may hold a password.
            raise InputError("the source is no file, nor an rtsp:// or http:// address")
        self.dropped = 0
        self._source, self._clips = source, clips
        self._items = deque[LiveClip | Exception | None]()
        self._changed, self._stop = Condition(), Event()
        self._frames = self._ticks = 0
        self._endless, self._end = False, 0.0

    def __iter__(self) -> Iterator[LiveClip | None]:
        Thread(target=self._read, daemon=True).start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._items)
                    item = self._items.popleft()
                if isinstance(item, StopIteration):
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self._stop.set()

    def _read(self) -> None:
        began, offset, told = time.monotonic(), 0.0, ""
        try:
            while not self._stop.is_set():
                before, problem = self._frames, "the stream broke off"
                try:
                    self._cut(self._connect(), offset)
                except InputError as error:
                    if not (self._endless and self._frames):
                        raise
                    problem = str(error)
                if not self._frames:
                    raise InputError("the stream holds no picture that FFmpeg can decode")
                if not self._endless:
                    break
                if self._frames > before or problem != told:
                    say(f"{problem}; reconnecting")
                    told = problem
                self._stop.wait(RETRY_SECONDS)
                offset = max(time.monotonic() - began, self._end)  # A server may run ahead.
            self._put(StopIteration())
        except av.FFmpegError:
            self._put(InputError(f"the source: {NO_RGB}"))
        except Exception as error:
            self._put(error)

    def _connect(self) -> Iterator[Timed]:
        damage = Damage()
        if is_address(self._source) or Path(self._source).is_char_device():
            yield from self._receive(damage)
        else:
            yield from read_frames(Path(self._source), damage=damage)
        if damage.partial:
            raise InputError(f"the source: {CUT_SHORT}")

    def _receive(self, damage: Damage) -> Iterator[Timed]:
        source = self._source
        kind, options = (None, _network_options(source)) if is_address(source) else ("v4l2", {})
        try:
            with av.open(
                source, "r", kind, DECODING, options, timeout=SILENCE_SECONDS
            ) as container:
                # A fragmented MP4 states the duration of its first fragments, but no size.
                unsized = source[:4].lower() == "http" and container.size is None
                self._endless |= unsized or not container.duration
                stream = video_track(container, "the stream")
                frames = timed_frames(container, stream, None if self._endless else damage)
                if "jpeg" in container.format.name:
                    frames = _by_arrival(frames)
                yield from _without_jumps(frames) if self._endless else frames
        except av.FFmpegError as error:
            # Not chained, and not named: the address may hold a password.
            advice = "check its address"
            if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                advice = "check its user name and password"
            elif re.match(r"\w+s://", source, re.IGNORECASE):
                advice += ", and that its certificate is trusted or is in SSL_CERT_FILE"
            raise InputError(f"the stream cannot be read ({error.strerror}); {advice}") from None
        if damage.found:
            say(f"the stream: {damage}")

    def _cut(self, frames: Iterator[Timed], offset: float) -> None:
        stamps: list[Stamp] = []
        began, cutter = None, self._clips.cutter()

        def send(clips: list[list[np.ndarray]]) -> None:
            for clip in clips:
                self._put(LiveClip(self._ticks, np.stack(clip), stamps.copy()))
                self._ticks += self._clips.span
                stamps.clear()

        try:
            for frame, start, end, repeats in resample(frames):
                # A file plays at its own speed, except for the gaps between recordings.
                now = time.monotonic()
                began = min(began or now, now + MAX_SECONDS - start)
                if self._stop.wait(0 if self._endless else max(0, began + start - now)):
                    return
                tick, now = self._ticks + len(cutter.waiting), time.monotonic()
                self._end = offset + end
                stamps.append(Stamp(self._frames, offset + start, self._end, tick, now))
                self._frames += 1
                if repeats:
                    send(cutter.add([to_pixels(frame, self._clips.size)] * repeats))
        finally:
            send(cutter.finish())
            if began:
                self._put(None)

    def _put(self, item: LiveClip | Exception | None) -> None:
        """A new clip leaves one other waiting: the latest that brings a new frame."""
        with self._changed:
            # A slow camera's one frame can fill several clips at once, which is not falling behind.
            if isinstance(item, LiveClip) and item.frames:
                clips = {i: x for i, x in enumerate(self._items) if isinstance(x, LiveClip)}
                older = sorted(clips, key=lambda i: bool(clips[i].frames))[:-1]
                for index in sorted(older, reverse=True):
                    del self._items[index]
                    self.dropped += 1
            self._items.append(item)
            self._changed.notify()
