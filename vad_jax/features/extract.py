"""Videos to features, in memory or in files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from vad_jax.digests import digest, sample_digest, stamp
from vad_jax.errors import InputError
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.sidecar import Extraction, Sidecar, read_sidecar, sidecar_path, write_sidecar
from vad_jax.files import cache_folder, refuse_foreign, write_array
from vad_jax.models.crops import CLIP_SHAPE, Crops
from vad_jax.progress import say
from vad_jax.video.clips import Clips
from vad_jax.video.sources import Source, require_sources
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import CLIP, Timeline
from vad_jax.weights.load import Backbone, full_name, identify, load_backbone


def video_features(
    extractor: FeatureExtractor,
    sources: Sequence[Source],
    title: str | None = None,
    keep: Callable[[np.ndarray], np.ndarray] = lambda clip: clip,
) -> Iterator[tuple[int, np.ndarray, Timeline]]:
    """The index, features [clips, crops, 2048] and timeline of each source, as each finishes.

    `keep` reduces each clip's features as they arrive.
    """
    items = map_clips(extractor.mapped, sources, CLIP_SHAPE[1:3], Clips(), title)
    return collect(items, lambda: Stack(keep))


def plan(weights: str, crops: Crops) -> tuple[Backbone, Extraction]:
    """The weights, and what identifies their features."""
    backbone = load_backbone(weights)
    return backbone, Extraction(full_name(weights), identify(backbone), crops)


def extract_files(
    targets: Mapping[Path, Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> int:
    """Writes each missing or outdated file from its source, and returns how many there were."""
    require_sources(targets.values())
    stamps = {file: stamp(source) for file, source in targets.items()}
    files = [file for file in targets if _is_stale(file, targets[file], extraction, stamps[file])]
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
            content=sample_digest(targets[file]),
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
    key = digest(*extraction.key)
    files = [cache_folder("features") / key / f"{digest(s.resolve())}.npy" for s in sources]
    extract_files(dict(zip(files, sources, strict=True)), extraction, extractor)
    return files


def _is_stale(file: Path, source: Path, extraction: Extraction, source_stamp: str) -> bool:
    sidecar = read_sidecar(file)
    if sidecar is None:
        refuse_foreign(file)
        refuse_foreign(sidecar_path(file))
        return True
    if sidecar.source != str(source.resolve()) and sidecar.content != sample_digest(source):
        raise InputError(
            f"{file}: holds the features of {sidecar.source}, which has the same name as {source}; "
            "choose another --out, or extract a folder that holds both"
        )
    return not file.exists() or (sidecar.extraction, sidecar.stamp) != (extraction, source_stamp)
