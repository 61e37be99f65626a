"""`normal/` beside one folder per anomaly class, under `train/` and `test/` if it is split."""

from pathlib import Path

from vad_jax.data.record import NORMAL, Split, Video, parse_label, parse_split
from vad_jax.errors import InputError
from vad_jax.video.sources import name_videos, walk


def read_class_folders(root: Path) -> list[Video] | None:
    folders = [folder.name for folder in root.iterdir() if folder.is_dir()]
    is_split = any(map(parse_split, folders))
    if not is_split and NORMAL not in map(parse_label, folders):
        return None
    found: list[tuple[Path, str, Split | None]] = []
    for source in walk(root):
        parts = source.relative_to(root).parts
        split = parse_split(parts[0]) if is_split and parts else None
        if len(parts) < 2 + is_split or (is_split and split is None):
            place = "train/CLASS/ or test/CLASS/" if is_split else "normal/ or a class's folder"
            raise InputError(f"{source}: has no label; move it into {place}")
        found.append((source, parse_label(parts[is_split]), split))
    names = name_videos([(source, root) for source, _, _ in found])
    return [Video(name, *fields) for name, fields in zip(names, found, strict=True)]
