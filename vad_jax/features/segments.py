"""From the features of clips to the rows that the scorer takes (RTAD §3.2)."""

from collections.abc import Sequence

import numpy as np


def segment_means(clips: np.ndarray, segments: int) -> np.ndarray:
    """[clips, channels] to [segments, channels]. No clip is dropped; too few are repeated."""
    count = len(clips)
    if count <= segments:
        return clips[(2 * np.arange(segments) + 1) * count // (2 * segments)]
    edges = np.arange(segments + 1) * count // segments
    return np.add.reduceat(clips, edges[:-1]) / np.diff(edges).astype(clips.dtype)[:, None]


def join(streams: Sequence[np.ndarray], segments: int | None) -> np.ndarray:
    """Each stream pooled into segments (if any) and scaled to unit length, side by side."""
    pooled = [segment_means(rows, segments) if segments else rows for rows in streams]
    return np.hstack([x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12) for x in pooled])
