"""Frame numbers: 1-based and inclusive in files, 0-based and half-open in Python."""

import re

import numpy as np

from vad_jax.datasets.record import Span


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
