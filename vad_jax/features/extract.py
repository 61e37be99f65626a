"""Videos to features, in memory or in files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from vad_jax.errors import InputError, raise_all
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.sidecar import Extraction, Sidecar, read_sidecar, sidecar_path, write_sidecar
from vad_jax.files import cache_folder, digest, stamp, write_array
from vad_jax.models.crops import CLIP_SHAPE
from vad_jax.progress import say
from vad_jax.video.stream import CLIP, map_clips
from vad_jax.video.timeline import Timeline


def video_features(
    extractor: FeatureExtractor,
    sources: Sequence[Path],
    title: str | None = None,
    keep: Callable[[np.ndarray], np.ndarray] = lambda clip: clip,
) -> Iterator[tuple[int, np.ndarray, Timeline]]:
    """The index, features [clips, crops, 2048] and timeline of each source, as each finishes.

    `keep` reduces each clip's features as they arrive. Sources that cannot be read are raised
    together, once the others are done.
    """
    kept: dict[int, bytearray] = defaultdict(bytearray)  # Grows without a second copy.
    failures, shape = [], ()
    for index, item in map_clips(sources, CLIP_SHAPE[1:3], extractor.mapped, title):
        if isinstance(item, np.ndarray):
            row = keep(item)
            kept[index] += row.tobytes()
            shape = row.shape
        elif isinstance(item, Timeline):
            yield index, np.frombuffer(kept.pop(index), np.float32).reshape(-1, *shape), item
        else:
            kept.pop(index, None)
            failures.append(item)
    raise_all(failures)


def extract_files(
    targets: Mapping[Path, Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> int:
    """Writes each missing or outdated file from its source, and returns how many there were."""
    stamps = {file: stamp(source) if source.exists() else "" for file, source in targets.items()}
    files = [file for file in targets if _is_stale(file, extraction, stamps[file])]
    if len(files) < len(targets):
        say(f"{len(targets) - len(files)} of {len(targets)} videos are already extracted")
    if not files:
        return 0
    extract = extractor()
    for index, features, timeline in video_features(
        extract, [targets[f] for f in files], "extract"
    ):
        file = files[index]
        # In this order, an array never stands without its sidecar, nor beside another's.
        file.unlink(missing_ok=True)
        sidecar = Sidecar(
            extraction,
            extract.precision,
            source=str(targets[file].resolve()),
            stamp=stamps[file],
            frames=len(timeline.times),
            frames_per_clip=timeline.frames_per_clip(CLIP).tolist(),
        )
        write_sidecar(file, sidecar)
        write_array(file, features)
    return len(files)


def cached_features(
    sources: Sequence[Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> list[Path]:
    """The cache's feature file for each source, extracting those that it lacks."""
    key = digest(extraction.digest, extraction.crops, extraction.preprocessing)
    files = [cache_folder("features") / key / f"{digest(s.resolve())}.npy" for s in sources]
    extract_files(dict(zip(files, sources, strict=True)), extraction, extractor)
    return files


def _is_stale(file: Path, extraction: Extraction, source_stamp: str) -> bool:
    sidecar = read_sidecar(file)
    if sidecar is None:
        for path in file, sidecar_path(file):
            if path.exists():
                raise InputError(f"{path}: not written by vad_jax; move it or choose another --out")
        return True
    return not file.exists() or (sidecar.extraction, sidecar.stamp) != (extraction, source_stamp)
