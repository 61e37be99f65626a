import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vad_jax.video.clips import Clips, Windows
from vad_jax.video.timeline import MAX_REPEATS, Timeline


@given(st.lists(st.floats(1 / 240, 5), min_size=1, max_size=80))
def test_every_source_frame_lands_in_one_clip(durations):
    edges, timeline = np.cumsum([0, *durations]), Timeline()
    frames = zip(range(len(durations)), edges, edges[1:], strict=False)
    ticks = [frame for frame, repeats in timeline.record(frames) for _ in range(repeats)]
    counts = timeline.frames_per_clip(16)
    assert 1 <= len(ticks) == timeline.length <= MAX_REPEATS * len(durations)
    assert (counts.sum(), len(counts)) == (len(durations), -(-len(ticks) // 16))
    assert all(ticks[timeline.ticks[frame]] == frame for frame in ticks)


@given(st.integers(1, 12), st.integers(1, 8), st.data())
def test_windows_surround_their_centres(count, length, data):
    centres = sorted(data.draw(st.lists(st.integers(0, count - 1))))
    expected = [
        np.clip(np.arange(length) + c - length // 2, 0, count - 1).tolist() for c in centres
    ]
    assert list(Windows((8, 8), length, [centres])(0, iter(range(count)))) == expected


@given(st.integers(1, 70), st.integers(1, 8), st.integers(1, 4))
def test_clips_take_every_strideth_frame_and_repeat_the_last(count, frames, stride):
    starts = range(0, count, frames * stride)
    expected = [np.minimum(x + stride * np.arange(frames), count - 1).tolist() for x in starts]
    assert list(Clips((8, 8), frames, stride)(0, range(count))) == expected
