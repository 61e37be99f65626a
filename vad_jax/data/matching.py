"""Matching files of features or scores to videos by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from unicodedata import normalize

from vad_jax.data.record import Video
from vad_jax.data.sidecar import read_sidecar
from vad_jax.digests import sample_digest
from vad_jax.errors import InputError, raise_all
from vad_jax.video.sources import without_suffix

_CROP = re.compile(r"__\d$")
_USUAL_ENDINGS = ("", "_i3d", "_C")


def match_files(
    folder: Path, videos: Sequence[Video], suffixes: Sequence[str] = (".npy", ".txt", ".mat")
) -> dict[Video, tuple[Path, ...]]:
    """The files of those videos that have any. Folders matter only where names are equal."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    sidecar_of, digest_of = cache(read_sidecar), cache(sample_digest)
    entries: dict[Path, list[Path]] = defaultdict(list)  # The files of a video's crops are one.
    keys = {_key(Path(video.name).name) for video in videos}
    for file in sorted(file for file in folder.rglob("[!.]*") if file.suffix.lower() in suffixes):
        whole = sidecar_of(file) or _key(file.stem) in keys
        entries[file if whole else file.with_stem(_CROP.sub("", file.stem) or file.stem)].append(
            file
        )

    # An entry is listed under its video's name with each number of the folders above it.
    endings = _settle_endings([entry.stem for entry in entries], keys)
    index: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for entry in entries:
        stems = [entry.stem] if sidecar_of(entry) else [entry.stem.removesuffix(x) for x in endings]
        for key in set(map(_key, stems)):
            for place in _places(entry, key):
                index[place].append(entry)

    def could_be_from(entry: Path, video: Video) -> bool:
        """Our own files know their source, so another video of that name does not match."""
        sidecar = sidecar_of(entry) if video.source.exists() else None
        return sidecar is None or sidecar.content == digest_of(video.source)

    def best_entries(video: Video) -> list[Path]:
        """Those at the video's own name, or else those that share the most folders with it."""
        named = [x for suffix in suffixes if (x := folder / (video.name + suffix)) in entries]
        places = _places(video.source.absolute(), _key(Path(video.name).name))
        for candidates in named, *(index[place] for place in places):
            if found := [entry for entry in candidates if could_be_from(entry, video)]:
                return [entry for entry in found if entry.stem == video.source.name] or found
        return []

    matches: dict[Path, Video] = {}
    problems = []
    for video in videos:
        if len(best := best_entries(video)) > 1:
            problems.append(f"{best[0]} and {best[1]} both match {video.name}; keep one")
        elif best and (other := matches.setdefault(best[0], video)) is not video:
            problems.append(f"{best[0]} matches both {other.name} and {video.name}; extract each")
    raise_all(problems)
    return {video: tuple(entries[entry]) for entry, video in matches.items()}


def _settle_endings(stems: Sequence[str], keys: Collection[str]) -> list[str]:
    """What a tool adds to videos' names, such as `_rgb`: whatever fits the most videos."""
    counts = Counter[str]()
    for stem in stems:
        if any(_key(stem.removesuffix(ending)) in keys for ending in _USUAL_ENDINGS):
            counts[""] += 1
        else:
            starts = [x.start() for x in re.finditer(r"[-_. ][^\W\d]", stem)]
            counts.update([stem[i:] for i in starts if _key(stem[:i]) in keys][-1:])
    most = max(counts.values(), default=0)
    return [*_USUAL_ENDINGS, *(x for x, count in counts.items() if count == most > counts[""])]


def _key(name: str) -> str:
    return normalize("NFC", without_suffix(name))  # macOS spells accents as two characters.


def _places(path: Path, key: str) -> list[tuple[str, ...]]:
    """The key below all of the path's folders, then below ever fewer of them."""
    return [(*path.parts[start:-1], key) for start in range(len(path.parts))]
