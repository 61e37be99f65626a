"""Damaged videos give what decodes, under the frame numbers of the sound video."""

from contextlib import suppress

import av
import numpy as np
import pytest

from tests.helpers import decode, noise, numbered, scene, video
from vad_jax import InputError
from vad_jax.video.decode import frame_edges, read_frames
from vad_jax.video.timeline import Damage

GOP = 10


def recording(path, count=60, times=None, codec="libx264", **options):
    """Frame n has a corner of brightness 4n, and every tenth is a keyframe."""
    frames = scene(count) // 2 + noise(count, size=(96, 128)) // 8
    frames[:, :32, :32] = 4 * numbered(count)
    settings = {"g": str(GOP), "crf": "14", f"{codec[3:]}-params": "scenecut=0"}
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 30, settings)
        stream.cctx.height, stream.cctx.width = frames.shape[1:3]
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = index if times is None else times[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def packets(path):
    """Where each picture starts in the file, and its size."""
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux() if packet.size]


def check_numbers(path, times):
    """Every frame outside the named spans is the one that was recorded under its number."""
    clips, timeline = decode(path, (96, 128))
    shown = np.concatenate(clips)[timeline.ticks, 4:28, 4:28].mean((1, 2, 3)) / 4
    sound = np.ones(len(times), bool)
    for start, end in timeline.damage.spans:
        sound[start:end] = False
    np.testing.assert_allclose(timeline.times, np.divide(times, 30), atol=1e-3)
    np.testing.assert_allclose(shown[sound], np.flatnonzero(sound), atol=0.6)
    np.testing.assert_allclose(frame_edges(path, len(times))[:-1], timeline.times, atol=1e-3)
    assert not timeline.damage.partial and 0 < (~sound).sum() <= 3 * GOP


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize(("first", "count"), [(12, 1), (14, 3), (19, 1), (20, 1), (25, 12)])
def test_frames_after_lost_packets_keep_their_numbers(codec, first, count, tmp_path):
    data = (path := recording(tmp_path / "v.ts", codec=codec)).read_bytes()
    starts = [start for start, _ in packets(path)]
    # The stream's counter has four bits, and would not show a loss of 16 packets.
    lost = range(starts[first], starts[first + count], 188)
    whole_turns = sum(data[at + 1 : at + 3] in (b"\x41\x00", b"\x01\x00") for at in lost) % 16 == 0
    path.write_bytes(data[: lost.start] + data[lost.stop + 188 * whole_turns :])
    check_numbers(path, range(60))


@pytest.mark.parametrize("picture", [0, 13, 20, 57, 58, 59])
def test_a_picture_that_does_not_decode_keeps_its_place_at_a_varying_rate(picture, tmp_path):
    times = np.cumsum([0, *np.resize([1, 3, 2], 59)]).tolist()
    data = bytearray((path := recording(tmp_path / "v.mp4", times=times)).read_bytes())
    start, size = packets(path)[picture]
    data[start : start + size] = b"\xff" * size
    path.write_bytes(data)
    check_numbers(path, times)
    assert len(list(read_frames(path, threads=4))) == 60


@pytest.mark.parametrize("start", [0, 300, 108_000])
def test_joined_recordings_are_not_damaged(start, tmp_path):
    parts = recording(tmp_path / "a.ts", 25), recording(tmp_path / "b.ts", 25, range(start, 10**6))
    (path := tmp_path / "v.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    _, timeline = decode(path)
    assert len(timeline.times) == 50 and timeline.damage == Damage()


@pytest.mark.parametrize("inside", [0, 30])
@pytest.mark.parametrize(("suffix", "partial"), [("mp4", True), ("ts", False), ("h264", False)])
def test_only_a_video_that_promises_more_is_cut_short(suffix, partial, inside, tmp_path):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = recording(tmp_path / f"v.{suffix}", **options)
    path.write_bytes(path.read_bytes()[: packets(path)[40][0] + inside])
    _, timeline = decode(path)
    assert len(timeline.times) in (40, 41) and timeline.damage.partial == partial


def plays(path):
    with suppress(av.FFmpegError, IndexError), av.open(path) as container:
        for packet in container.demux(container.streams.video[0]):
            with suppress(av.FFmpegError):
                if packet.decode():
                    return True
    return False


@pytest.mark.parametrize("suffix", ["ts", "h264", "mp4"])
def test_whatever_ffmpeg_plays_gives_clips(suffix, tmp_path):
    path = recording(tmp_path / f"v.{suffix}", 30)
    sound, pictures, counts = path.read_bytes(), packets(path), []
    for seed in range(100):
        rng, data = np.random.default_rng(seed), bytearray(sound)
        start, size = pictures[rng.integers(len(pictures))]
        at, length = start + rng.integers(size), rng.choice([1, 8, 188])
        piece = data[at : at + length]
        faults = [rng.bytes(len(piece)), bytes(len(piece))] + [b""] * (suffix != "mp4")
        data[at : at + length] = faults[seed % len(faults)]
        path.write_bytes(data)
        if plays(path):
            counts.append(len(decode(path, (8, 8))[1].times))
    assert len(counts) >= 95 and counts.count(30) >= {"ts": 90, "h264": 80, "mp4": 95}[suffix]


def test_a_video_with_no_good_frame_is_refused(tmp_path):
    data = bytearray((path := video(tmp_path / "v.mp4", numbered(5))).read_bytes())
    for start, size in packets(path):
        data[start : start + size] = b"\xff" * size
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"v\.mp4: holds no frame that decodes"):
        decode(path)
