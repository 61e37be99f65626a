from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import noise, video
from vad_jax import InputError
from vad_jax.data.read import read_dataset
from vad_jax.data.record import Video, parse_spans, to_numbers
from vad_jax.data.splits import split_validation


def videos_of(rows):
    return [
        Video(str(n), Path(str(n)), label, group=group) for n, (label, group) in enumerate(rows)
    ]


def test_validation_takes_its_share_of_both_kinds():
    _, held = split_validation(videos_of([("normal", None), ("fight", None)] * 50), 0.1)
    assert sorted(video.label for video in held) == ["fight"] * 5 + ["normal"] * 5
    _, held = split_validation(videos_of([("normal", None), ("fight", None)] * 2), 0.1)
    assert [video.label for video in held] == ["normal"]
    for big, small in "ab", "ba":
        _, held = split_validation(videos_of([("normal", big)] * 90 + [("normal", small)] * 3), 0.1)
        assert len(held) == 3


@given(
    st.lists(
        st.tuples(st.sampled_from(["normal", "fight", "fire"]), st.sampled_from([None, *"abc"]))
    ),
    st.sampled_from([0, 0.1, 0.5]),
)
def test_validation_keeps_groups_whole_and_every_label_in_training(rows, share):
    training, held = split_validation(videos := videos_of(rows), share)
    assert len(training) + len(held) == len(videos) and (share or not held)
    assert {v.group for v in training} & {v.group for v in held} <= {None}
    assert {v.label for v in training} == {v.label for v in videos}


def test_one_file_in_training_and_test_is_refused(tmp_path):
    source = video(tmp_path / "train/normal/a.mp4", noise(1))
    (tmp_path / "test/normal").mkdir(parents=True)
    (tmp_path / "test/normal/b.mp4").symlink_to(source)
    with pytest.raises(InputError, match="one file, in both training and test"):
        read_dataset(tmp_path)


@given(st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 10**7))))
def test_ranges_survive_a_round_trip(pairs):
    spans = tuple((start, start + length) for start, length in pairs)
    assert parse_spans(" ".join("{}-{}".format(*to_numbers(span)) for span in spans)) == spans


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n" * 2_000_001, "2,000,000 lines"), ("a.mp4,0,100000001", "limit of 1 to 100,000,000")],
    ids=["lines", "frames"],
)
def test_a_table_past_a_limit_is_refused(text, message, tmp_path):
    (tmp_path / "m.csv").write_text(f"path,label,frames\n{text}")
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "m.csv")


def test_labels_in_any_case_and_ucf_crimes_spellings(tmp_path):
    labels = [
        "Fight",
        "FIGHT",
        "Testing_Normal_Videos_Anomaly",
        "z_Normal_Videos_event",
        "Abnormal_Videos",
    ]
    rows = [f"{n}.mp4,{label}" for n, label in enumerate(labels)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label", *rows]))
    found = [video.label for video in read_dataset(tmp_path / "m.csv")]
    assert found == ["Fight", "Fight", "normal", "normal", "Abnormal_Videos"]
