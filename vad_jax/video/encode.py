"""Writing frames as an H.264 video."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from vad_jax.files import atomic
from vad_jax.video.timeline import RATE

# x264's fastest routines read memory that was never set, so equal frames would give unequal files.
OPTIONS = {"preset": "veryfast", "x264-params": "cpu-independent=1"}


def write_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Writes uint8 RGB frames [height, width, 3], of even sizes, as an MP4 at 30 fps."""
    with atomic(path) as partial, av.open(f"file:{partial}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", RATE, OPTIONS)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
