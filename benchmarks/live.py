"""`watch` on a video that is served on loopback, over and over: its lag, drops and memory.

python -m benchmarks.live RUN VIDEO MINUTES
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from benchmarks.camera import Camera
from vad_jax import Detector


def main(run: str, video: str, minutes: str) -> None:
    with TemporaryDirectory() as scratch:
        with av.open(video) as given, av.open(source := Path(scratch, "v.ts"), "w") as stream:
            track = stream.add_stream_from_template(given.streams.video[0])
            for packet in (x for x in given.demux(video=0) if x.size):
                packet.stream = track
                stream.mux(packet)
        with Camera(source, plays=10**6) as camera:
            worst, began, minute = 0.0, None, 1
            for update in Detector.load(run).watch(camera.address):
                worst, began = max(worst, update.lag), began or time.monotonic()
                if time.monotonic() - began >= 60 * min(minute, float(minutes)):
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
                    figures = f"lag {worst:.2f} s at most, {update.dropped} dropped, {peak:.3f} GB"
                    print(f"minute {minute}: {figures}", flush=True)
                    if (minute := minute + 1) >= float(minutes) + 1:
                        return
                    worst = 0.0


if __name__ == "__main__":
    main(*sys.argv[1:])
