"""Short names that tell whether values, or files, are the same as before."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from vad_jax.files import cache_folder, first_bytes, write_text


def digest(*values: Any) -> str:
    """A short name for a combination of plain values."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]


def sample_digest(path: Path) -> str:
    """Recognises a copy of a file, or of a folder of frames, from its size and first bytes."""
    numbered = (file for file in path.glob("[!.]*.*") if re.search(r"\d", file.stem))
    files = sorted(filter(Path.is_file, numbered)) if path.is_dir() else [path]
    last = [(file.stat().st_size, first_bytes(file, 1 << 18).hex()) for file in files[-1:]]
    return digest(len(files), last)


def stamp(path: Path) -> str:
    """Changes when the file, or a file directly in the folder, is changed, moved or replaced."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    states = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return digest(path.resolve(), states)


def content_digest(path: Path) -> str:
    """Changes with any byte of a file, or of a folder of frames, and is the same for a copy.

    Reading every byte is slow, so the cache keeps the result under the `stamp`.
    """
    if (note := cache_folder("digests") / stamp(path)).exists():
        return note.read_text()
    checksums = []
    for file in filter(Path.is_file, sorted(path.glob("[!.]*")) if path.is_dir() else [path]):
        with file.open("rb") as opened:
            checksums.append(hashlib.file_digest(opened, "sha256").hexdigest())
    write_text(note, result := digest(checksums))
    return result
