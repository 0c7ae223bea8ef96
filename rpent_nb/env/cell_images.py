"""The cameras' images, together with pictures that code showed or a user-defined tool returned."""

import contextlib
import functools
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from rpent_nb._util.arrays import Image
from rpent_nb._util.images import read_picture
from rpent_nb.env.camera import Orbit
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.interface import Quality

SHOWN = "shown"

_NAME_KEY = "Title"  # A picture's name is kept in its PNG file, under this key.
_MAX_NAME_CHARS = 40
_UNSAFE_IN_NAME = re.compile(r"[^\w-]+", re.ASCII)  # The name becomes part of a file's name.


def encode_picture(image: Image, name: str | None = None) -> bytes:
    """Return an image as a PNG file for `CellImages`, with the name that it is to have there."""
    notes, file = PngInfo(), io.BytesIO()
    if name:
        notes.add_text(_NAME_KEY, _safe_name(name))
    PIL.Image.fromarray(image).save(file, "PNG", pnginfo=notes)
    return file.getvalue()


def split_pictures(images: CameraImages) -> tuple[CameraImages, tuple[bytes, ...]]:
    """Return the cameras' images alone, and any pictures that came with them."""
    if not isinstance(images, CellImages):
        return images, ()
    return CameraImages(**_camera_fields(images)), images.pictures


def _camera_fields(images: CameraImages) -> dict[str, Any]:
    return {field.name: getattr(images, field.name) for field in fields(CameraImages)}


def _safe_name(name: str) -> str:
    return _UNSAFE_IN_NAME.sub("_", name[:_MAX_NAME_CHARS]).strip("_")


def file_name(call: int, number: int) -> str:
    """Return the file name for image `number`, from 1, that the cell with id `call` showed."""
    return f"cell{call:04}-{SHOWN}{number}.png"


def read_shown(folder: Path, call: int, count: int) -> list[bytes]:
    """Return the PNG files that a cell showed, up to the first that is missing."""
    pictures = []
    with contextlib.suppress(OSError):
        for number in range(1, count + 1):
            pictures.append(read_picture(folder / file_name(call, number), "PNG"))
    return pictures


@dataclass(frozen=True, eq=False, repr=False)
class CellImages(CameraImages):
    """Camera images, followed by pictures that code showed or a user-defined tool returned.

    A picture with no name of its own is `shown1`, `shown2` and so on, by its place. One whose name
    is taken has its place added, as in `mask_2`.

    Attributes:
        pictures: Each as the bytes of a PNG file.
    """

    pictures: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, frame: CameraImages, pictures: Iterable[bytes]) -> Self:
        """Return the camera images `frame` with shown images added."""
        return cls(**_camera_fields(frame), pictures=tuple(pictures))

    @property
    def picture_names(self) -> list[str]:
        """The names of the `pictures`, in order."""
        return [str(name) for name in self._named]

    @functools.cached_property
    def _named(self) -> dict[object, bytes]:
        named: dict[object, bytes] = {}
        taken = {camera.lower() for camera in self.cameras}  # Some file systems ignore case.
        for number, data in enumerate(self.pictures, 1):
            given = PIL.Image.open(io.BytesIO(data)).info.get(_NAME_KEY, "")
            name = _safe_name(given) or f"{SHOWN}{number}"
            while name.lower() in taken:
                name = f"{name}_{number}"
            taken.add(name.lower())
            named[name] = data
        return named

    def render(
        self, camera: str | Orbit, size: int | None = None, quality: Quality = "fast"
    ) -> Image:
        """Render a camera's image, or decode a shown image and shrink it to fit `size`."""
        if camera not in self._named:
            return super().render(camera, size, quality)
        picture = PIL.Image.open(io.BytesIO(self._named[camera])).convert("RGB")
        if size:
            picture.thumbnail((size, size))
        return np.array(picture)

    def __contains__(self, camera: object) -> bool:
        return camera in self.cameras or camera in self._named

    def __iter__(self) -> Iterator[str]:
        return iter([*self.cameras, *self.picture_names])

    def __len__(self) -> int:
        return len(self.cameras) + len(self.pictures)
