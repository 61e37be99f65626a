"""The record beside each feature file of how it was made."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vad_jax.backbones.backbone import Crops
from vad_jax.data.record import to_numbers, to_span
from vad_jax.errors import InputError
from vad_jax.files import check_format, write_json
from vad_jax.video.timeline import Damage

FORMAT = 2


@dataclass(frozen=True)
class Extraction:
    """What decides the values of features. Features may be mixed where this is equal."""

    weights: str = field(compare=False)  # A name or a path; the digest says what it held.
    digest: str
    crops: Crops
    preprocessing: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.digest, self.crops, self.preprocessing

    def __str__(self) -> str:
        return f"{self.crops} crops with {self.weights} ({self.digest[:8]})"


@dataclass(frozen=True)
class Sidecar:
    extraction: Extraction
    precision: str
    source: str
    stamp: str  # A digest of all of the source, as it was before it was read.
    content: str  # Recognises the source wherever it has moved.
    frames: int
    frames_per_clip: list[int]
    damage: Damage = field(default_factory=Damage)


def damage_fields(damage: Damage) -> dict[str, Any]:
    return {"damaged_frames": list(map(to_numbers, damage.spans)), "partial": damage.partial}


def damage_from(fields: Mapping[str, Any]) -> Damage:
    spans = [to_span(*numbers) for numbers in fields.get("damaged_frames", [])]
    return Damage(spans, fields.get("partial", False))


def sidecar_path(features: Path) -> Path:
    return features.with_suffix(".json")


def write_sidecar(features: Path, sidecar: Sidecar) -> None:
    fields = {"vad_jax_format": FORMAT, **asdict(sidecar), "damage": damage_fields(sidecar.damage)}
    write_json(sidecar_path(features), fields, indent=None)


def read_sidecar(features: Path) -> Sidecar | None:
    """The sidecar of a feature file, or None where another tool made it."""
    path = sidecar_path(features)
    if not path.is_file() or b'"vad_jax_format"' not in (text := path.read_bytes()):
        return None
    try:
        fields = json.loads(text)
        check_format(path, fields.pop("vad_jax_format"), FORMAT)
        fields["damage"] = damage_from(fields.get("damage", {}))
        return Sidecar(Extraction(**fields.pop("extraction")), **fields)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: damaged; delete it and {features.name}, and extract again"
        ) from error
