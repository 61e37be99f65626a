import json
import signal
import time
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest

from benchmarks.camera import Camera
from tests.helpers import cli, noise, numbered, video
from vad_jax import Detector
from vad_jax.cli.printing import follow
from vad_jax.runs import watching
from vad_jax.runs.watching import Live, watch
from vad_jax.video.clips import Clips, Cutter
from vad_jax.video.live import Feed, LiveClip, Stamp

CLIP = 16
CLIPS = Clips((8, 8), CLIP)
FRAMES = np.concatenate([noise(16) // 4, noise(32) | 128, noise(45) // 4])


@pytest.fixture(scope="module", params=["mil", "eadn"])
def run(request, weights, tmp_path_factory):
    root = tmp_path_factory.mktemp("watch")
    video(root / "data/train/normal/a.mp4", FRAMES[:16])
    video(root / "data/train/glare/a.mp4", FRAMES[16:32])
    quick = {"mil": ["--weights", weights, "--crops=center"], "eadn": ["--steps=12", "--batch=2"]}
    cli(
        "train",
        request.param,
        "--data",
        root / "data",
        "--out",
        root / "run",
        *quick[request.param],
    )
    return root / "run"


@pytest.mark.slow
def test_a_stream_gives_the_files_scores_and_outlives_its_server(run, tmp_path):
    source, detector = video(tmp_path / "v.ts", FRAMES), Detector.load(run)
    expected, updates = detector.score(source), []
    with Camera(source) as camera:
        for update in detector.watch(camera.address):
            updates.append(update)
            if (seen := sum(len(x.scores) for x in updates)) == len(FRAMES):
                camera.restart(after=1.5)
            if seen >= 2 * len(FRAMES):
                break
    scores, frames = (
        np.concatenate([getattr(x, k) for x in updates]) for k in ("scores", "frames")
    )
    np.testing.assert_allclose(scores, np.tile(expected.scores, 2), atol=1e-5)
    assert frames.tolist() == list(range(2 * len(FRAMES)))
    [start, end, *_] = (change for update in updates for change in update.changes)
    assert (start[0], end[0]) == ("start", "end")
    assert (end[1].start, end[1].end) == (expected.events[0].start, expected.events[0].end)


@pytest.mark.slow
def test_the_command_plays_a_file_and_prints_its_events(run, tmp_path, capsys):
    source = video(tmp_path / "v.mp4", FRAMES, rate=25)
    cli("score", run, source, "--out", tmp_path, "--render")
    [expected] = json.loads((tmp_path / "events.json").read_text())
    capsys.readouterr()
    cli("watch", run, source)
    printed = capsys.readouterr()
    start, end = map(json.loads, printed.out.splitlines())
    assert (start["event"], start["start_frame"]) == ("start", expected["start_frame"])
    assert {k: end[k] for k in expected if k != "video"} | {"video": "v"} == pytest.approx(expected)
    assert "lag" in printed.err and (tmp_path / "rendered/v.mp4").exists()


@pytest.mark.slow
def test_a_password_is_never_shown(run, server, capfd):
    address = server[1].replace("//", "//admin:hunter2@") + "/absent?pwd=hunter2"
    for words in (
        ["watch", run, address],
        ["watch", address, run],
        ["watch", run, address.removeprefix("http://")],
        ["score", run, address, "--out=x"],
    ):
        with pytest.raises(SystemExit, match=r"^vad-jax") as error:
            cli(*words)
        assert "hunter2" not in str(error.value) + capfd.readouterr().out


def by_brightness(on_clip=lambda clip: None):
    def embed(clip):
        on_clip(clip)
        return clip[:, 0, 0, 0] / 255

    return Live(CLIPS, embed, lambda: Cutter(1), np.array)


def test_falling_behind_drops_whole_clips_and_keeps_frames_and_scores_in_step(tmp_path):
    frames = numbered(5 * CLIP) + 1
    slow = by_brightness(lambda clip: time.sleep(2.2 * (clip[0, 0, 0, 0] == 1)))
    updates = list(watch(str(video(tmp_path / "v.mp4", frames)), slow, lambda x: x, ["x"]))
    assert len(updates) + updates[-1].dropped == 5 and updates[-1].dropped > 0
    for update in updates:
        np.testing.assert_allclose(update.scores, (update.frames + 1) / 255)
        np.testing.assert_allclose(update.times, update.frames / 30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_file_plays_on_after_a_gap_and_a_signal_ends_an_open_event(number, tmp_path, capsys):
    def interrupt(clip):
        if clip[-1, 0, 0, 0] == 250:
            signal.raise_signal(number)

    frames = numbered(256)[np.repeat([200, 250], [40, 16])]
    times = [round(n * 1000 / 30) + 3_600_000 * (n > 3) for n in range(56)]
    source = video(tmp_path / "v.mkv", frames, times=times)
    with pytest.raises(KeyboardInterrupt):
        follow(watch(str(source), by_brightness(interrupt), lambda x: x, ["x"]))
    *_, start, end = map(json.loads, capsys.readouterr().out.splitlines())
    assert (start["event"], end["event"]) == ("start", "end")
    assert end["start_time"] > 3600


def test_a_slow_cameras_frames_outlast_the_clips_that_repeat_them():
    feed, pixels = Feed("", CLIPS), numbered(CLIP)
    for tick, frames in enumerate([["a"], [], ["b"], [], ["c"], []]):
        feed._put(LiveClip(tick, pixels, frames))
    assert [clip.frames for clip in feed._items] == [["b"], ["c"], []]
    assert feed.dropped == 3


def test_no_event_lasts_through_a_long_run_of_dropped_clips(monkeypatch):
    class Lossy(list):
        dropped = 0

    def clip(tick):
        stamps = [Stamp(n, n / 30, (n + 1) / 30, n, 0) for n in range(tick, tick + CLIP)]
        return LiveClip(tick, numbered(CLIP) + 200, stamps)

    monkeypatch.setattr(watching, "Feed", lambda *_: Lossy([clip(0), clip(32), clip(1600), None]))
    changes = [
        x for update in watch("", by_brightness(), lambda x: x, ["x"]) for x in update.changes
    ]
    assert [(e.start, e.end) for kind, e in changes if kind == "end"] == [(0, 48), (1600, 1616)]


def test_a_fragmented_mp4_is_live_and_its_times_only_grow(server, monkeypatch):
    """The server sends two seconds at once, without saying how many bytes."""
    send = SimpleHTTPRequestHandler.send_header
    monkeypatch.setattr(
        SimpleHTTPRequestHandler, "send_header", lambda *x: "Length" in x[1] or send(*x)
    )
    video(server[0] / "v.mp4", numbered(64), movflags="empty_moov", frag_duration="500000")
    clips = filter(None, Feed(f"{server[1]}/v.mp4", CLIPS))
    times = []
    while (clip := next(clips)).frames[0].index < 80:
        times += [stamp.start for stamp in clip.frames]
    assert (np.diff([*times, clip.frames[0].start]) > 0).all()
    assert clip.frames[0].start >= clip.frames[0].index / 30 - 1e-3
