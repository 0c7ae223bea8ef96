"""Convert what a user-defined tool returns to a `ToolResult`: JSON data, and images."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from rpent_nb._util.sanitize import MAX_DEPTH, is_oversized, to_jsonable
from rpent_nb.env.cell_images import CellImages, split_pictures
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import RedrawnImages
from rpent_nb.episode import returned_images
from rpent_nb.errors import ToolError
from rpent_nb.record.first_release import first_release_summary
from rpent_nb.tools.result import ToolResult

MAX_REPLY = 100_000
"""The most characters that a user-defined tool may return."""
MAX_IMAGES = 8
"""The most images that it may return, besides those of the cameras as they are after the call."""

_NOT_SENT = "left out"  # Stands for an image's name under `no_images`.


class ReturnedValueReader:
    """Reads the return value of one call.

    Each image in it is moved to the result's `images`, and `{"image": name}` takes its place in the
    data.

    Args:
        tool: The tool's name, for errors.
        present: Returns the cameras' images as they are after the call. None under `no_images`.
        moved: Whether the call changed the simulator's state, so that those images are added.
    """

    def __init__(self, tool: str, present: Callable[[], CameraImages] | None, moved: bool) -> None:
        self._tool, self._present, self._moved = tool, present, moved
        self._frame: CameraImages | None = None
        self._pictures: list[bytes] = []
        # For each picture, what stands for it in the data. It is filled in once all are known.
        self._references: list[dict[str, str]] = []

    def read(self, value: Any) -> ToolResult:
        """Return the result for a tool's return value.

        Raises:
            ToolError: If the value is too large, or has a message under the key `error`.
        """
        if isinstance(value, ToolResult):
            self._frame = self._take_images_of(value)
            data = self._take_images(value.data)
        else:
            data = {} if value is None else self._take_images(value)
        images = self._images()
        data = data if isinstance(data, Mapping) else {"result": data}
        # Checked before the conversion too, which would take long for a large array.
        if is_oversized(data, MAX_REPLY, max_depth=MAX_REPLY):
            raise self._too_long()
        result = ToolResult(to_jsonable(data), images)
        if len(result.text) > MAX_REPLY:
            raise self._too_long()
        if isinstance(value, ToolResult):
            return dataclasses.replace(result, summary=value.summary)
        error = result.data.get("error")
        if error is True or _has_message(error):
            raise ToolError(str(error))
        if error in (None, ""):
            result.data.pop("error", None)
        return dataclasses.replace(result, summary=first_release_summary(result.data))

    def _take_images(self, value: Any, name: str | None = None, depth: int = 0) -> Any:
        """Return a value with its records as dicts, and a reference in place of each image."""
        if value is None or isinstance(value, str | int | float) or depth > MAX_DEPTH:
            return value
        if returned_images.is_image(value):
            return self._add_image(value, name)
        if isinstance(value, CameraImages):
            return self._add_frame(value, name)
        if isinstance(value, ToolResult):
            self._take_images_of(value)
            value = value.data
        value = _as_mapping(value)
        if isinstance(value, Mapping | list | tuple) and len(value) > MAX_REPLY:
            raise self._too_long()
        if isinstance(value, Mapping):
            return {
                key: self._take_images(item, str(key), depth + 1) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._take_images(item, name, depth + 1) for item in value]
        return value

    def _take_images_of(self, result: ToolResult) -> CameraImages | None:
        """Add the pictures that a result carries, and return its cameras' images, if it has any."""
        if isinstance(result.images, CameraImages):
            return self._add_pictures_of(result.images)
        if not isinstance(result.images, Mapping):
            raise ToolError(f"{self._tool} must give its result's images as a dict, by name.")
        for name, image in result.images.items():
            self._add_image(image, str(name))
        return None

    def _add_frame(self, images: CameraImages, name: str | None) -> dict[str, Any]:
        """Add a result's `images`. Those of the present state stay camera images."""
        if self._present is None:
            return {"images": _NOT_SENT}
        first = len(self._references)
        frame = self._add_pictures_of(images)
        cameras: list[Any] = []
        if frame and self._frame is None and self._can_show(frame, self._present()):
            self._frame, cameras = frame, [{"image": camera} for camera in frame]
        else:
            for camera in frame:
                self._add_image(frame[camera], f"{name}_{camera}" if name else camera)
        return {"images": [*cameras, *self._references[first:]]}

    def _can_show(self, frame: CameraImages, present: CameraImages) -> bool:
        """Whether a frame can be the result's camera images, which have no labels after a move."""
        return _shows_same_state(frame, present) and not (self._moved and frame.labels)

    def _add_pictures_of(self, images: CameraImages) -> CameraImages:
        frame, pictures = split_pictures(images)
        for picture in pictures:
            self._add_picture(picture)
        return frame

    def _add_image(self, image: Any, name: str | None) -> dict[str, str]:
        if self._present is None:
            return {"image": _NOT_SENT}
        return self._add_picture(returned_images.encode(image, name))

    def _add_picture(self, picture: bytes) -> dict[str, str]:
        if len(self._pictures) == MAX_IMAGES:
            raise ToolError(f"{self._tool} returned over {MAX_IMAGES} images. Return fewer.")
        self._pictures.append(picture)
        self._references.append({})
        return self._references[-1]

    def _images(self) -> Mapping[str, Any]:
        """Return the result's images, and give each reference its picture's name."""
        if self._present is None:
            return {}
        frame = self._present() if self._moved else self._frame
        if not self._pictures:
            return frame or {}
        frame = frame or dataclasses.replace(self._present(), cameras=())
        images = CellImages.of(frame, self._pictures)
        for reference, name in zip(self._references, images.picture_names, strict=True):
            reference["image"] = name
        return images

    def _too_long(self) -> ToolError:
        return ToolError(
            f"{self._tool} returned over {MAX_REPLY:,} characters. Return less. An array counts as "
            "an image only if it is uint8."
        )


def _as_mapping(value: Any) -> Any:
    """Return a value that has named fields as a mapping, and any other value as it is."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if pandas := sys.modules.get("pandas"):
        has_labels = isinstance(value, pandas.Series) and value.index.inferred_type == "string"
        if isinstance(value, pandas.DataFrame) or (has_labels and value.index.is_unique):
            return dict(value.items())
    return value


def _shows_same_state(one: CameraImages, other: CameraImages) -> bool:
    if one.state_index != other.state_index or type(one.source) is not type(other.source):
        return False
    if isinstance(one.source, RedrawnImages) and isinstance(other.source, RedrawnImages):
        return np.array_equal(one.source.state, other.source.state)
    return True


def _has_message(error: Any) -> bool:
    """Return whether a JSON value under the key `error` holds text, and so is no measurement."""
    if isinstance(error, dict):
        is_image = error.keys() == {"image"}
        return not is_image and any(map(_has_message, error.values()))
    if isinstance(error, list):
        return any(map(_has_message, error))
    return bool(ToolResult({"error": error}).error)
