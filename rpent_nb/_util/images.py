"""Encode images, and read image files."""

import io
from pathlib import Path

import PIL.Image

from rpent_nb._util.arrays import Image


def png(image: Image) -> bytes:
    """Encode a picture without loss."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def read_picture(path: Path, kind: str) -> bytes:
    """A run's image file. Raises `OSError` if it is missing, a link, or of another format."""
    if path.is_symlink() or not path.is_file():
        raise FileNotFoundError(path)
    PIL.Image.open(path, formats=[kind]).close()
    return path.read_bytes()


def jpeg(image: Image, quality: int = 90) -> bytes:
    """Encode an image, by default finely enough for small labels."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()
