"""Finding, reading, writing and caching files."""

import errno
import io
import json
import os
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from vad_jax.errors import InputError

AnyPath = str | os.PathLike[str]

MAX_TEXT_BYTES = 256 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Those in which Excel saves.
MAX_LINES = 2_000_000


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> tuple[Path, ...]:
    """One path or several."""
    return (Path(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(Path, paths))


def cache_folder(kind: str) -> Path:
    """The cache's folder for one kind of thing."""
    from platformdirs import user_cache_path

    root = Path(os.environ.get("VAD_JAX_CACHE") or user_cache_path("vad_jax"))
    return root.expanduser().resolve() / kind


def scratch_file() -> IO[bytes]:
    """It has no name, and goes when it is closed. The system's own folder may be in memory."""
    (folder := cache_folder("scratch")).mkdir(parents=True, exist_ok=True)
    return TemporaryFile(dir=folder)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def all_below(root: Path, pattern: str) -> list[Path]:
    """Matches up to two folders down, which is as deep as archives unpack, nearest first."""
    return [path for depth in range(3) for path in sorted(root.glob("*/" * depth + pattern))]


def find_below(root: Path, pattern: str) -> Path | None:
    return next(iter(all_below(root, pattern)), None)


def download(url: str, path: Path, way_out: str, sha256: str | None = None) -> None:
    """Shows progress, and leaves nothing at `path` unless all of the file arrived."""
    import pooch

    try:
        with atomic(path) as partial:
            pooch.HTTPDownloader(progressbar=True)(url, str(partial), None)
            if sha256 and pooch.file_hash(str(partial)) != sha256:
                raise InputError(f"{url} does not have the expected checksum; {way_out}")
    except OSError as error:
        raise InputError(f"could not download {url} ({type(error).__name__}); {way_out}") from error


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path}: is over the limit of {most_bytes >> 20} MiB for such a file")
    from charset_normalizer import from_bytes

    found = from_bytes(path.read_bytes(), threshold=10, cp_isolation=ENCODINGS).best()
    text = io.StringIO("\0" if found is None else str(found), newline=None).read()
    if "\0" in text:
        raise InputError(f"{path}: not text; save it as UTF-8 (in Excel, CSV UTF-8)")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: is over the limit of {MAX_LINES:,} lines; split it")
    return text


def read_array(path: Path) -> Any:
    """A .npy file, mapped and not yet read, or any other as text of numbers [lines, columns]."""
    import numpy as np

    lines = None if path.suffix.lower() == ".npy" else read_text(path).splitlines()
    try:
        with warnings.catch_warnings(action="ignore"):  # Callers refuse an empty array.
            if lines is not None:
                return np.loadtxt(lines, np.float32, ndmin=2)
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except Exception as error:  # A damaged header can raise anything.
        raise InputError(f"{path}: not a readable array of numbers ({error})") from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))  # A name may not be UTF-8.


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def write_array(path: Path, array: Any) -> None:
    import numpy as np

    with atomic(path) as partial, partial.open("wb") as file:
        np.save(file, array, allow_pickle=False)


def check_format(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(f"{path}: has format {found}, and this vad_jax reads {newest}; upgrade it")


def read_record(path: Path, key: str, results: Iterable[Path] = ()) -> list[dict[str, Any]]:
    """The rows of the JSON file by which a command recognises its own output folder.

    Every row of ours has `key`. Where there is no record, none of the `results` may exist yet.
    """
    with suppress(OSError, ValueError, TypeError):
        record = json.loads(path.read_bytes())
        rows = [record] if isinstance(record, dict) else record
        if all(key in dict(row) for row in rows):
            return rows
    refuse_existing(path, *results)
    return []


def refuse_existing(*paths: Path) -> None:
    for path in filter(Path.exists, paths):
        raise InputError(f"{path}: not written by this command; move it or choose another folder")


def first_bytes(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
