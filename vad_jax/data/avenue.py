"""CUHK Avenue as downloaded: videos, and a MATLAB file of masks for each test video."""

from pathlib import Path

import numpy as np

from vad_jax.data.record import ANOMALY, NORMAL, Video, spans_of
from vad_jax.errors import InputError
from vad_jax.files import find_below


def read_avenue(root: Path) -> list[Video] | None:
    training, testing = find_below(root, "training_videos"), find_below(root, "testing_videos")
    if training is None or testing is None:
        return None
    # The masks come in an archive of their own, which may be unpacked beside the videos'.
    beside = root.absolute().parent / "ground_truth_demo" / "testing_label_mask"
    masks = find_below(root, "testing_label_mask") or beside
    if not masks.is_dir():
        raise InputError(
            f"{root}: testing_label_mask is missing; unpack ground_truth_demo.zip here"
        )
    videos = [
        Video(f"{training.name}/{file.stem}", file, NORMAL, "train")
        for file in sorted(training.glob("[0-9][0-9].avi"))
    ]
    for file in sorted(testing.glob("[0-9][0-9].avi")):
        truth = _truth(masks / f"{int(file.stem)}_label.mat")
        label, name = ANOMALY if truth.any() else NORMAL, f"{testing.name}/{file.stem}"
        videos.append(Video(name, file, label, "test", spans_of(truth), len(truth)))
    return videos


def _truth(file: Path) -> np.ndarray:
    from scipy.io import loadmat

    try:
        return np.array([mask.any() for mask in loadmat(file)["volLabel"].ravel()])
    except Exception as error:  # SciPy's errors have no common base.
        raise InputError(f"{file}: missing, or holds no volLabel; download it again") from error
