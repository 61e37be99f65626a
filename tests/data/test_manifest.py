import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vad_jax import InputError
from vad_jax.data.read import read_dataset, select
from vad_jax.data.record import Video, parse_spans, spans_of, to_numbers

CLEAN = """path,label,split,events,frames,group
in/a.mp4,normal,train,,,lobby
b é.mp4,Fight,test,61-180 200-240,240,
"""


def read(folder, text):
    (folder / "m.csv").write_bytes(text.encode())
    return read_dataset(folder / "m.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Our cameras\n\n" + CLEAN.replace("path,label", "Path,LABEL") + ",,,,,\n\n",
        CLEAN.replace("in/", "in\\").replace("normal,train", "0,Train"),
        CLEAN.replace("61-180 200-240", '"61–180, 200 - 240"'),
        CLEAN + CLEAN,
        CLEAN.replace(",240,", ",240.0,").replace("normal", "0.0"),
        CLEAN.replace("normal", "Normal."),
    ],
)
def test_a_manifest_as_people_save_it(text, tmp_path):
    assert read(tmp_path, text) == [
        Video("in/a", tmp_path / "in/a.mp4", "normal", "train", group="lobby"),
        Video("b é", tmp_path / "b é.mp4", "Fight", "test", ((60, 180), (199, 240)), 240),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("path,label\n", "no labelled videos"),
        (CLEAN.replace("events", "event"), "did you mean events"),
        (CLEAN.replace("test", "val"), "line 3: split is 'val'"),
        (CLEAN.replace("test", ""), "has no split"),
        (CLEAN.replace("61-", "0-"), "line 3: 0-180 is not a range"),
        (CLEAN.replace("61-180 200-240", "Jan-80"), "not a list of ranges"),
        (CLEAN.replace("lobby", "lobby, east"), "more cells than the header"),
        (CLEAN.replace("Fight", "Normal"), "a normal video has events"),
        (CLEAN + "./in/a.mp4,normal,test\n", "line 4: .* listed twice"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(st.lists(st.booleans(), min_size=1))
def test_ranges_survive_a_round_trip(flags):
    text = " ".join("{}-{}".format(*to_numbers(span)) for span in spans_of(np.array(flags)))
    video = Video("v", None, "x" if text else "normal", events=parse_spans(text))
    assert video.truth(len(flags)).tolist() == flags


def test_an_event_is_clipped_only_just_past_its_video():
    video = Video("v", None, "x", events=((90, 102),))
    assert video.truth(100).sum() == 10
    with pytest.raises(InputError, match="has 50"):
        video.truth(50)


@given(
    st.lists(st.tuples(st.booleans(), st.none() | st.sampled_from("abcd")), min_size=1),
    st.integers(2, 5),
)
def test_folds_partition_the_videos_and_keep_groups_whole(rows, parts):
    videos = [Video(str(n), None, "x" if x else "normal", group=g) for n, (x, g) in enumerate(rows)]
    tested = []
    for k in range(1, parts + 1):
        train, test = (select(videos, split, f"{k}/{parts}") for split in ("train", "test"))
        assert len(train) + len(test) == len(videos)
        assert {v.group for v in train} & {v.group for v in test} <= {None}
        tested += [video.name for video in test]
    assert sorted(tested) == sorted(video.name for video in videos)


def test_a_dataset_with_no_split_holds_out_a_fifth_of_each_class():
    videos = [Video(str(n), None, "x" if n < 5 else "normal") for n in range(20)]
    assert sorted(video.label for video in select(videos, "test")) == ["normal"] * 3 + ["x"]
