from hypothesis import given
from hypothesis import strategies as st

from vad_jax.data.shards import balance


def test_one_long_video_gets_a_worker_to_itself():
    assert balance([104, 976_503, 2000, 300], 2) == [[1], [0, 2, 3]]


@given(st.lists(st.integers(1, 10**6)), st.integers(1, 9))
def test_every_video_is_dealt_once_and_evenly(lengths, workers):
    shards = balance(lengths, workers)
    loads = [sum(lengths[i] for i in shard) for shard in shards]
    assert sorted(i for shard in shards for i in shard) == list(range(len(lengths)))
    assert max(loads) - min(loads) <= max(lengths, default=0)
