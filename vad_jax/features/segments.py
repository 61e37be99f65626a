"""From the features of clips to the rows that the scorer takes (RTAD §3.2), and back to frames."""

from collections.abc import Sequence

import numpy as np

from vad_jax.video.timeline import CLIP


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


def spread(scores: np.ndarray, frames: int) -> np.ndarray:
    """Segments' scores, spread evenly over the frames."""
    return scores[np.arange(frames) * len(scores) // frames]


def fits(clips: int, frames: int) -> bool:
    """Other tools pad or drop a last, short clip, and some a whole one."""
    return abs(frames - clips * CLIP) <= 2 * CLIP


def frames_per_clip(clips: int, frames: int) -> np.ndarray:
    """For another tool's clips. The last takes whatever frames remain."""
    return np.diff(np.minimum(np.arange(clips) * CLIP, frames), append=frames)
