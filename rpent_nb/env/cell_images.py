"""The images of a cell's result: the cameras' images, and any that its code passed to `show`."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import PIL.Image

from rpent_nb._util.arrays import Image
from rpent_nb._util.images import read_picture
from rpent_nb.env.camera import Orbit
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.interface import Quality

SHOWN = "shown"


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
    """Camera images, followed by the images that code showed, as `shown1`, `shown2` and so on.

    Attributes:
        pictures: The shown images, each as the bytes of a PNG file.
    """

    pictures: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, frame: CameraImages, pictures: Iterable[bytes]) -> Self:
        """Return the camera images `frame` with shown images added."""
        return cls(**vars(frame), pictures=tuple(pictures))

    @property
    def _named(self) -> dict[object, bytes]:
        return {f"{SHOWN}{number}": data for number, data in enumerate(self.pictures, 1)}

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
        return iter([*self.cameras, *map(str, self._named)])

    def __len__(self) -> int:
        return len(self.cameras) + len(self.pictures)
