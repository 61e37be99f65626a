"""The record of a video, which is the same for every dataset, and the text of its fields.

Frame numbers are 1-based and inclusive in files, and 0-based and half-open in Python.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import numpy as np

from vad_jax.errors import InputError

NORMAL = "normal"
ANOMALY = "anomaly"
# Five of UCF-Crime's annotations end one or two frames past their video.
MAX_OVERHANG = 16
MAX_FRAMES = 100_000_000  # Of a count that a table states: 38 days at 30 fps.
_NORMAL_WORDS = (
    "norm.*|non.*|not?|n|na|nan|null|nothing|without|neg|negatives?|ok|okay|good|safe|benign|clean"
    "|calm|peaceful|neutral|regular|usual|ordinary|background|empty"
)

Span = tuple[int, int]
Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Video:
    """A labelled video.

    Attributes:
        source: a file or a folder of frames. It need not exist where features are given.
        label: `normal`, or the class of its anomaly.
        split: None where the dataset has no split of its own.
        events: anomalous frames, 0-based and half-open; empty where they are not annotated.
        frames: the frame count, where the dataset states one.
        group: videos of one group stay on one side of any split that we make.
        partial: whether its file is known to be cut short, so that events may lie past its end.
        written_label: as the dataset spells it, where `label` is `normal` by the user's word.
    """

    name: str
    source: Path
    label: str
    split: Split | None = None
    events: tuple[Span, ...] = ()
    frames: int | None = None
    group: str | None = None
    partial: bool = False
    written_label: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if self.frames is not None and not 0 < self.frames <= MAX_FRAMES:
            raise InputError(
                f"{self.source}: {self.frames} frames are outside the limit of 1 to {MAX_FRAMES:,}"
            )

    @property
    def anomalous(self) -> bool:
        return self.label != NORMAL

    @property
    def annotated(self) -> bool:
        """Whether the truth is known for each frame."""
        return bool(self.events) or not self.anomalous

    def truth(self, frames: int) -> np.ndarray:
        """Whether each frame is anomalous: by the events if any, else by the label."""
        truth = np.full(frames, not self.annotated)
        for start, end in self.events:
            if not self.partial and (start >= frames or end > frames + MAX_OVERHANG):
                raise InputError(
                    f"{self.name}: an event ends at frame {end}, but the video has {frames}; "
                    "correct the annotation"
                )
            truth[start:end] = True
        return truth


def parse_label(text: str) -> str:
    """`normal` or `anomaly` however they are spelt, and any other class as it is."""
    word = normalize("NFKC", text).lower().strip(" .")
    # UCF-Crime has half a dozen folder names like Testing_Normal_Videos_Anomaly.
    official = re.fullmatch(r"((training|testing|z)[-_ ])?normal[-_ ]videos([-_ ].*)?", word)
    if word in (NORMAL, "0", "0.0", "false") or official:
        return NORMAL
    return ANOMALY if word in (ANOMALY, "1", "1.0", "true") else text.strip()


def may_be_normal(label: str, others: Iterable[str]) -> bool:
    """Whether a label that is not `normal` could mean it, or could be another label's negation."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
    negations = {no + other.lower() for other in others for no in ("no", "not", "un")}
    doubtful = any(re.fullmatch(_NORMAL_WORDS, word) or word in negations for word in words)
    return label != NORMAL and (doubtful or label in ("-", "-1"))


def parse_split(text: str) -> Split | None:
    splits: dict[Split, str] = {
        "train": "train(ing)?",
        "validation": "val(id(ation)?)?|dev",
        "test": "test(ing)?",
    }
    return next((x for x, form in splits.items() if re.fullmatch(form, text.strip().lower())), None)


def number(index: int) -> int:
    return index + 1


def to_span(first: int, last: int) -> Span:
    if not 1 <= first <= last:
        raise ValueError(f"{first}-{last} is not a range of frames counted from 1")
    return first - 1, last


def to_numbers(span: Span) -> tuple[int, int]:
    return number(span[0]), span[1]


def parse_spans(text: str) -> tuple[Span, ...]:
    """Reads ranges such as `61-180 200-240` or `61:180, 200:240`."""
    pattern = r"(\d+)\s*[-–:]\s*(\d+)"
    if re.sub(rf"{pattern}|[\s,;]", "", text):
        raise ValueError(f"{text!r} is not a list of ranges like 61-180 200-240")
    return tuple(to_span(int(first), int(last)) for first, last in re.findall(pattern, text))


def spans_of(flags: np.ndarray) -> tuple[Span, ...]:
    """The runs of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return tuple(zip(edges[::2], edges[1::2], strict=True))
