"""Decoded frames and image files to upright RGB pixels of a given size."""

import threading
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image, ImageOps

from vad_jax.errors import InputError

Frame = av.VideoFrame | Path | np.ndarray
Size = tuple[int, int]

MAX_PIXELS = 8192 * 8192  # Twice an 8K frame.
TOO_LARGE = "over the limit of 8192×8192 pixels"
NO_RGB = "FFmpeg cannot convert its colours to RGB; encode it as BT.709 or BT.601"
# From RGB to RGB, these come within 0.12 grey levels of Pillow's bilinear filter, on average.
_LIKE_PILLOW = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP


class _Reformatters(threading.local):
    """Setting one up costs more than using it, so each thread keeps its own."""

    def __init__(self) -> None:
        self.colour, self.size = VideoReformatter(), VideoReformatter()


_reformatters = _Reformatters()


def to_pixels(frame: Frame, size: Size | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3]. Converts before it resizes, as the field does.

    Resizing in YUV costs a third as much, but lands 0.6 grey levels from Pillow instead of 0.1,
    and a video would no longer equal a folder of its own frames.
    """
    if isinstance(frame, av.VideoFrame):
        rgb = _reformatters.colour.reformat(frame, format="rgb24", threads=1)
        if turns := round(frame.rotation / 90) % 4:
            rgb = _as_frame(np.rot90(rgb.to_ndarray(), turns))
    else:
        rgb = _as_frame(read_image(frame) if isinstance(frame, Path) else frame)
    height, width = size or (rgb.height, rgb.width)
    resized = _reformatters.size.reformat(rgb, width, height, interpolation=_LIKE_PILLOW, threads=1)
    return resized.to_ndarray()


def check_size(source: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{source}: frames of {width}×{height} are {TOO_LARGE}; scale them down")


def read_image(file: Path) -> np.ndarray:
    try:
        with Image.open(file, formats=["BMP", "JPEG", "PNG", "TIFF"]) as image:
            check_size(file, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            if image.mode in ("I", "F"):
                raise InputError(f"{file}: 32-bit values have no known range; save 8 or 16 bits")
            return np.asarray(image.convert("RGB"))
    except InputError:
        raise
    except Exception as error:  # Pillow's errors have no common base.
        raise InputError(f"{file}: not a readable image ({error})") from error


def _as_frame(pixels: np.ndarray) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.uint8), format="rgb24")
