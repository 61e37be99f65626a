"""Whatever the user gives as `--data`, as a list of videos."""

from pathlib import Path

from vad_jax.datasets.folders import read_class_folders
from vad_jax.datasets.manifest import read_manifest
from vad_jax.datasets.record import Split, Video
from vad_jax.datasets.splits import assign_fold
from vad_jax.datasets.ucf_crime import read_ucf_crime
from vad_jax.errors import InputError

# Each gives None for a folder that is not laid out its way.
LAYOUTS = (read_ucf_crime, read_class_folders)
DEFAULT_FOLD = "1/5"


def read_dataset(data: Path) -> list[Video]:
    if not data.exists():
        raise InputError(f"{data}: no such manifest or folder")
    if data.is_file():
        videos = read_manifest(data)
    else:
        videos = next(filter(None, (layout(data) for layout in LAYOUTS)), [])
    if not videos:
        raise InputError(
            f"{data}: no labelled videos found; give a manifest, a folder with normal/ beside "
            "the anomaly classes, or the root of a public dataset"
        )
    return videos


def select(videos: list[Video], split: Split, fold: str | None = None) -> list[Video]:
    """One side of the dataset's own split, or of `fold` if that is given or there is none."""
    if fold or videos[0].split is None:
        videos = assign_fold(videos, fold or DEFAULT_FOLD)
    return [video for video in videos if video.split == split]
