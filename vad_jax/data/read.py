"""Whatever the user gives as the data, as a list of videos."""

from dataclasses import replace
from pathlib import Path

from vad_jax.data.avenue import read_avenue
from vad_jax.data.folders import read_class_folders
from vad_jax.data.manifest import read_manifest
from vad_jax.data.public import PUBLIC, fetch_dataset
from vad_jax.data.record import Split, Video
from vad_jax.data.splits import assign_fold
from vad_jax.data.ucf_crime import read_ucf_crime
from vad_jax.data.ucsd import read_ucsd
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath

# Each gives None for a folder that is not laid out its way.
LAYOUTS = (read_ucf_crime, read_ucsd, read_avenue, read_class_folders)
DEFAULT_FOLD = "1/5"


def load_dataset(data: AnyPath, split: Split | None = None, fold: str | None = None) -> list[Video]:
    """The videos of a manifest, a folder or a public dataset, or those of one `split`.

    With `fold`, or where the dataset has no split of its own, they are split as `train` does.
    """
    return select(read_dataset(full_name(data)), split, fold)


def full_name(data: AnyPath) -> str:
    """A name that means the same from any working directory. A path that exists wins."""
    return str(data if data in PUBLIC and not Path(data).exists() else Path(data).absolute())


def read_dataset(name: str | Path) -> list[Video]:
    """The videos of a manifest, a folder or a public dataset, by its `full_name`."""
    data = fetch_dataset(str(name)) if name in PUBLIC else Path(name)
    if not data.exists():
        raise InputError(f"{data}: no such manifest or folder, nor one of {', '.join(PUBLIC)}")
    if data.is_file():
        videos = read_manifest(data)
    else:
        videos = next(filter(None, (layout(data) for layout in LAYOUTS)), [])
    if not videos:
        raise InputError(
            f"{data}: no labelled videos found; give a manifest, a folder with normal/ beside "
            "the anomaly classes, or the root of a public dataset"
        )
    splits: dict[Path, Video] = {}
    raise_all([
        f"{other.source} and {video.source} are one file, in both training and test; keep one"
        for video in videos
        if (other := splits.setdefault(video.source.resolve(), video)).split != video.split
    ])  # fmt: skip
    spellings: dict[str, str] = {}
    return [replace(v, label=spellings.setdefault(v.label.casefold(), v.label)) for v in videos]


def select(videos: list[Video], split: Split | None, fold: str | None = None) -> list[Video]:
    """A side of the dataset's own split, or of `fold` if that is given or there is none."""
    if fold or videos[0].split is None:
        videos = assign_fold(videos, fold or DEFAULT_FOLD)
    return [video for video in videos if split in (None, video.split)]
