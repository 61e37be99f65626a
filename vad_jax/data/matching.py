"""Matching files of features or scores to videos by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from unicodedata import normalize

from vad_jax.data.record import Video
from vad_jax.data.sidecar import read_sidecar
from vad_jax.digests import sample_digest
from vad_jax.errors import InputError, raise_all
from vad_jax.video.sources import without_suffix

_TOOL_SUFFIX = re.compile(r"(_i3d|_C|__\d)$")


def match_files(
    folder: Path, videos: Sequence[Video], suffixes: Sequence[str] = (".npy", ".txt")
) -> dict[Video, tuple[Path, ...]]:
    """The files of those videos that have any. Folders matter only where names are equal."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    sidecar_of = cache(read_sidecar)

    def could_be_from(entry: Path, video: Video) -> bool:
        """Our own files know their source, so another video of that name does not match."""
        sidecar = sidecar_of(entry) if video.source.exists() else None
        return sidecar is None or sidecar.content == sample_digest(video.source)

    index: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in sorted(file for file in folder.rglob("[!.]*") if file.suffix.lower() in suffixes):
        plain = file.stem if sidecar_of(file) else _TOOL_SUFFIX.sub("", file.stem)
        twin = plain if re.search(r"__\d$", file.stem) else file.stem  # Crops are one entry.
        for stem in {_key(plain), _key(file.stem)}:
            index[stem][file.with_name(twin + file.suffix)].append(file)

    matches: dict[tuple[Path, ...], Video] = {}
    problems = []
    for video in videos:
        entries = index[_key(Path(video.name).name)]
        ranks = {e: _agreement(e, folder, video) for e in entries if could_be_from(e, video)}
        best = [entry for entry in ranks if ranks[entry] == max(ranks.values())]
        if not best:
            continue
        if len(best) > 1:
            problems.append(f"{best[0]} and {best[1]} both match {video.name}; keep one")
        elif (other := matches.setdefault(tuple(entries[best[0]]), video)) is not video:
            problems.append(f"{best[0]} matches both {other.name} and {video.name}; extract each")
    raise_all(problems)
    return {video: files for files, video in matches.items()}


def _key(name: str) -> str:
    return normalize("NFC", without_suffix(name))  # macOS spells accents as two characters.


def _agreement(entry: Path, folder: Path, video: Video) -> tuple[bool, int, bool]:
    """Whether a file has the video's whole name, how many of its folders, and its suffix."""
    pairs = zip(entry.parts[-2::-1], video.source.absolute().parts[-2::-1], strict=False)
    folders = [*(ours == theirs for ours, theirs in pairs), False].index(False)
    return entry.with_suffix("") == folder / video.name, folders, entry.stem == video.source.name
