"""Whether a file has the bytes that it promises. That tells a cut file from a wrong count."""

from pathlib import Path
from typing import BinaryIO


def is_cut_short(path: Path) -> bool:
    """For AVI and Matroska. A stream's address is taken to be cut short, for want of proof."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        while (mark := file.read(4)) in (b"RIFF", b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):
            size = int.from_bytes(file.read(4), "little") if mark == b"RIFF" else _ebml_size(file)
            if (end := file.tell() + size) > path.stat().st_size:
                return True
            file.seek(end)
    return False


def _ebml_size(file: BinaryIO) -> int:
    """The leading zeros of its first byte count the bytes that follow."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    return int.from_bytes(bytes([first & (0x7F >> more)]) + file.read(more))
