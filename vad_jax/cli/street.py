"""The demo's generated footage: people on a pavement, and now and then a van among them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vad_jax.data.record import Span, to_numbers
from vad_jax.files import write_text
from vad_jax.video.encode import write_video

WIDTH, HEIGHT, FRAMES = 320, 240, 128


def render_dataset(folder: Path) -> tuple[Path, Path]:
    """Writes 20 labelled videos and an unseen one, if absent. Gives the manifest and the last."""
    rows = ["path,label,split,events"]
    for seed in range(21):
        start = 20 + seed * 7 % 40
        event = (start, start + 48) if seed % 2 == 0 else None
        path = folder / (f"street{seed:02}.mp4" if seed else "unseen.mp4")
        if not path.exists():
            write_video(path, _frames(seed, event))
        if seed:
            label, events = ("van", "{}-{}".format(*to_numbers(event))) if event else ("normal", "")
            rows.append(f"{path.name},{label},{'train' if seed <= 14 else 'test'},{events}")
    write_text(folder / "street.csv", "\n".join(rows) + "\n")
    return folder / "street.csv", folder / "unseen.mp4"


def _frames(seed: int, event: Span | None) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    street = _street()
    # Each walker's start, distance from the top, speed and coat.
    walkers = sorted(
        rng.uniform([0, 130, -1.2, 0, 0, 0], [WIDTH, 215, 1.2, 200, 200, 200], (7, 6)).tolist(),
        key=lambda w: w[1],
    )
    paint, light = tuple(rng.integers(120, 255, 3).tolist()), rng.uniform(0.85, 1.1)
    for frame in range(FRAMES):
        image = street.copy()
        draw = ImageDraw.Draw(image)
        for start, y, speed, *coat in walkers:
            x, stride = (start + speed * frame) % WIDTH, 5 * np.sin(frame * speed / 3)
            draw.line([(x - stride, y), (x, y - 14), (x + stride, y)], "#222222", 3)
            draw.rounded_rectangle([x - 5, y - 32, x + 5, y - 13], 3, tuple(map(int, coat)))
            draw.ellipse([x - 4, y - 41, x + 4, y - 33], "#d9a77c")
        if event and event[0] <= frame < event[1]:
            x = -40 + (frame - event[0]) / (event[1] - event[0]) * (WIDTH - 30)
            draw.rounded_rectangle([x, 135, x + 110, 190], 9, paint, "#111111")
            draw.rectangle([x + 78, 142, x + 102, 160], "#27384a")
            for wheel in x + 22, x + 86:
                draw.ellipse([wheel - 11, 179, wheel + 11, 201], "#999999", "#111111", 6)
        noise = 2 * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
        yield (np.asarray(image, np.float32) * light + noise).clip(0, 255).astype(np.uint8)


def _street() -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), "#9b9a94")
    draw = ImageDraw.Draw(image)
    for house, wall in enumerate(["#8a5a44", "#b8a98c", "#6f7780", "#a06f55"]):
        left = 80 * house
        draw.rectangle([left, 0, left + 80, 105], wall)
        for x, y in [(10, 12), (46, 12), (10, 58)]:
            draw.rectangle([left + x, y, left + x + 24, y + 28], "#2d3b48", "#e8e4da")
        draw.rectangle([left + 48, 60, left + 70, 105], "#3d2b20")
    for x in range(-80, WIDTH + 80, 32):
        draw.line([(x, 105), (1.4 * x - 64, 222)], "#85847f")
    draw.rectangle([0, 222, WIDTH, HEIGHT], "#45464a")
    return image
