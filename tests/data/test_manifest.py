import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import numbered, video
from vad_jax import InputError
from vad_jax.data.read import read_dataset, select
from vad_jax.data.record import Video, parse_spans, spans_of, to_numbers
from vad_jax.data.splits import split_validation

CLEAN = """path,label,split,events,frames,group
in/a.mp4,normal,train,,,lobby
b é.mp4,Fight,test,61-180 200-240,240,
"""


def read(folder, text, encoding="utf-8", **options):
    (folder / "m.csv").write_bytes(text.encode(encoding))
    return read_dataset(folder / "m.csv", **options)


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
        CLEAN.replace("path,label,split", "File name,Class,Subset"),
        CLEAN.replace("path", "video").replace("frames", "num_frames"),
        CLEAN.replace("61-180 200-240", "61-180") + "b é.mp4,Fight,test,200-240,240,",
        CLEAN.replace("group", "group,notes").replace("lobby", 'lobby,"dark,\nand rainy"'),
        "path,label,split,start_frame,end_frame,frames,group\nin/a.mp4,0,train,-1,-1,,lobby\n"
        "b é.mp4,Fight,test,61,180,240\nb é.mp4,Fight,test,200.0,240.0,240",
        CLEAN.replace("group", "group,fps").replace(
            "61-180 200-240,240,", "0:06-0:18 19.9s-24s,240,,10"
        ),
        "path,label,split,start_time,end_time,frames,group,fps\nin/a.mp4,0,train,,,,lobby\n"
        "b é.mp4,Fight,test,6,18,240,,10\nb é.mp4,Fight,test,0:00:19.9,0:24,240,,10",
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
        (CLEAN.replace("test", "held"), "line 3: split is 'held'"),
        (CLEAN.replace("61-180 200-240", "1:05 1:30"), "line 3: .* could be times or frames"),
        (CLEAN.replace("61-180 200-240", "1:05-1:30"), "line 3: times need the video file"),
        (CLEAN.replace("61-180 200-240", "9s-3s"), "does not end after its start"),
        (CLEAN.replace("lobby", '"lobby'), "line 2: a quote is not closed"),
        ('path,label\n"a,0\nb,1\n"c,0\nd,1', "line 2: a quote is not closed"),
        ("path,label,start,end\na.mp4,1,5,9", "line 2: frames or seconds"),
        ("path,label,start_frame\na.mp4,1,5", "both a start and an end"),
        ("file,video,label\na,b,1", "both file and video could be the path"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Straße – Tür 2", "café’s €", "plain"])
def test_every_encoding_of_excel(encoding, name, tmp_path):
    [found] = read(tmp_path, f"path\tlabel\r\n{name}.mp4\t1\r\n", encoding)
    assert found.name == name


def test_times_follow_the_videos_own_clock(tmp_path):
    video(tmp_path / "a.mkv", numbered(6), times=[0, 1000, 1500, 2000, 4000, 4500])
    [found] = read(tmp_path, "path,label,events\na.mkv,1,0:01-0:02 3s-4.2s")
    assert found.events == ((1, 3), (3, 5))
    with pytest.raises(InputError, match="ends at 5400 s, but the video at 4"):
        read(tmp_path, "path,label,events\na.mkv,1,1:05:00-1:30:00")


DOUBTFUL = "normal_night NormalVideos noFight nofight NonViolence no negative none nan N/A"


@pytest.mark.parametrize("label", [*DOUBTFUL.split(), "not_normal_videos"])
def test_a_label_that_may_mean_normal_must_be_settled(label, tmp_path):
    text = f"path,label\na,{label}\nb,fight\nc,normal"
    with pytest.raises(InputError, match=f"labelled {label} normal"):
        read(tmp_path, text)
    assert [x.anomalous for x in read(tmp_path, text, normal=[label.upper()])] == [0, 1, 0]
    assert [x.anomalous for x in read(tmp_path, text, normal=["normal"])] == [1, 1, 0]
    with pytest.raises(InputError, match="has no label calm"):
        read(tmp_path, text, normal=["calm"])


def test_ordinary_classes_need_no_settling(tmp_path):
    labels = ["noise", "Abnormal", "RoadAccidents", "B1", "火事"]
    videos = read(tmp_path, "path,label\n" + "\n".join(f"{x},{x}" for x in labels))
    assert [x.label for x in videos] == labels


def test_groups_in_any_case_or_from_names(tmp_path):
    text = "path,label,group\ncam1_a,0,Lobby\nCAM1_b,1,lobby\ncam2_a,0,"
    assert [x.group for x in read(tmp_path, text)] == ["Lobby", "Lobby", None]
    assert [x.group for x in read(tmp_path, text, group="(.*)_")] == ["cam1", "cam1", "cam2"]
    with pytest.raises(InputError, match=r"CAM1_b: the group pattern cam. finds nothing"):
        read(tmp_path, text, group="cam.")


def test_a_val_split_is_the_validation_set(tmp_path):
    videos = read(tmp_path, "path,label,split\na,0,train\nb,0,Val\nc,0,train")
    assert split_validation(videos, 0.5) == (videos[::2], videos[1:2])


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
