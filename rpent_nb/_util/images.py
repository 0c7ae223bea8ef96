"""Encode images, and read image files."""

import io
from pathlib import Path

import PIL.Image

from rpent_nb._util.arrays import Image


def png(image: Image) -> bytes:
    """Encode an image as PNG."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def read_picture(path: Path, kind: str) -> bytes:
    """Return the bytes of an image file, after checking its format.

    Args:
        path: The file.
        kind: Pillow's name for the expected format, such as "PNG" or "JPEG".

    Raises:
        OSError: If the file is missing, is a symbolic link, or has another format.
    """
    if path.is_symlink() or not path.is_file():
        raise FileNotFoundError(path)
    PIL.Image.open(path, formats=[kind]).close()
    return path.read_bytes()


def jpeg(image: Image, quality: int = 90) -> bytes:
    """Encode an image as JPEG. The default quality keeps small labels legible."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()
