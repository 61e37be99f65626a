"""Importing this registers `ucsd_ped1`, `ucsd_ped2`, `cuhk_avenue` and `ucf_crime` with TFDS.

An example is one frame, at its own size, in playing order: a whole video of UCF-Crime can take
200 GB. Frames are JPEG for UCF-Crime and PNG for the rest.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from vad_jax.data.public import PUBLIC, fetch_dataset
from vad_jax.data.read import read_dataset, select
from vad_jax.data.record import Video
from vad_jax.video.decode import count_frames, read_frames
from vad_jax.video.pixels import to_pixels


def _ordered_key(place: int, places: int) -> int:
    """TFDS sorts one bucket of its 128-bit keys at a time, in memory, so keys must spread out."""
    return place * 2**128 // places


class _Frames(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    ENCODING = "png"

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(encoding_format=self.ENCODING),
            "video": tfds.features.Text(),
            "label": tfds.features.Text(doc="The video's class, or `normal`."),
            "frame": tfds.features.Scalar(np.int32, doc="Counted from 0."),
            "anomalous": tfds.features.Scalar(np.int32, doc="1, 0, or -1 where not annotated."),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            homepage=PUBLIC[self.name].homepage,
            citation=PUBLIC[self.name].citation,
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        root = fetch_dataset(self.name) if PUBLIC[self.name].archives else dl_manager.manual_dir
        videos = read_dataset(Path(root))
        return {
            "train": self._generate_examples(select(videos, "train")),
            "test": self._generate_examples(select(videos, "test")),
        }

    def _generate_examples(self, videos: list[Video]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, video in enumerate(videos):
            truth = video.truth(frames := count_frames(video.source))
            for number, (frame, _, _) in enumerate(read_frames(video.source)):
                example = {"image": to_pixels(frame), "video": video.name, "label": video.label}
                example |= {
                    "frame": number,
                    "anomalous": int(truth[number]) if video.annotated else -1,
                }
                yield _ordered_key(index * frames + number, len(videos) * frames), example


class UcsdPed1(_Frames):
    """UCSD Ped1: a walkway, with cyclists, skaters and carts as anomalies."""


class UcsdPed2(_Frames):
    """UCSD Ped2: a walkway seen from the side, with cyclists, skaters and carts as anomalies."""


class CuhkAvenue(_Frames):
    """CUHK Avenue: a campus entrance, with running, throwing and loitering as anomalies."""


class UcfCrime(_Frames):
    """UCF-Crime: 1,900 surveillance videos, normal or with one of 13 kinds of anomaly."""

    ENCODING = "jpeg"
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Download the videos, the two lists and the temporal annotation from
    {PUBLIC["ucf_crime"].homepage} and unpack them into `manual_dir`.
    """
