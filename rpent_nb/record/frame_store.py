"""The captured camera images of a robot that can't redraw its past states."""

import bisect
import io
import threading
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rpent_nb._util.files import relative_to_cwd, write_atomically
from rpent_nb.env.camera import PinholeCamera, RgbdImage
from rpent_nb.env.image_sources import NotCapturedError, StoredImages
from rpent_nb.errors import UsageError, format_error


def _file_name(index: int) -> str:
    return f"{index:06}.npz"


class FrameStore:
    """One `.npz` file for each captured state, named for the state's index.

    For camera number `i` it has the arrays `colour{i}`, `position{i}`, `rotation{i}`, `focal{i}`
    and, if the camera gives it, `depth{i}`. It is empty if the cameras could not be read.

    Args:
        find_folder: Returns where the saved files are, or None if there can be none yet.
        cameras: The robot's cameras, in order.
    """

    def __init__(self, find_folder: Callable[[], Path | None], cameras: Sequence[str]) -> None:
        self._find_folder, self._cameras = find_folder, tuple(cameras)
        self._lock = threading.Lock()  # Whoever asks for a deferred directory calls `save`.
        self._unsaved: dict[int, Mapping[str, RgbdImage]] = {}
        self._failures: dict[int, str] = {}
        folder = find_folder()
        stems = (path.stem for path in folder.glob("*.npz")) if folder else ()
        self._saved = frozenset(int(stem) for stem in stems if stem.isdecimal())

    @property
    def has_unsaved(self) -> bool:
        """Whether any images are only in memory."""
        return bool(self._unsaved)

    def expect(self, index: int) -> None:
        """Note that a state was captured, so that another can't stand in if its file is missing."""
        if index not in self._saved:
            self._saved |= {index}

    def scratch_copy(self) -> Self:
        """Return a store for a preview. It reads the same files, and is never saved."""
        return type(self)(self._find_folder, self._cameras)

    def add(self, index: int, captures: Mapping[str, RgbdImage]) -> None:
        """Keep what each camera saw in a state, by camera. It stays in memory until `save`."""
        with self._lock:
            self._unsaved = {**self._unsaved, index: captures}
        self._failures.pop(index, None)

    def add_failure(self, index: int, reason: str) -> None:
        """Record that the cameras could not be read in a state, so that no other's images stand in.

        Args:
            index: The state's index.
            reason: What went wrong, for whoever asks this store for those images.
        """
        self.add(index, {})
        self._failures[index] = reason

    def discard(self, index: int) -> None:
        """Forget a state's images, unless they have been saved."""
        with self._lock:
            self._unsaved = {key: value for key, value in self._unsaved.items() if key != index}

    def save(self, folder: Path) -> None:
        """Write the images that are still in memory to a folder, which is made if need be."""
        with self._lock:
            for index, captures in self._unsaved.items():
                folder.mkdir(exist_ok=True)
                write_atomically(folder / _file_name(index), self._encode(captures))
                self._saved |= {index}
            self._unsaved = {}

    def source(self, index: int) -> StoredImages:
        """Return a state's images. One in the middle of a call shows the end of that call."""
        return StoredImages(lambda camera: self._load(index, camera))

    def __contains__(self, index: int) -> bool:
        return (index in self._unsaved or index in self._saved) and index not in self._failures

    def _encode(self, captures: Mapping[str, RgbdImage]) -> bytes:
        arrays: dict[str, Any] = {}
        for camera, image in captures.items():
            number = self._cameras.index(camera)
            arrays[f"colour{number}"] = image.colour
            arrays[f"position{number}"] = image.camera.position
            arrays[f"rotation{number}"] = image.camera.rotation
            arrays[f"focal{number}"] = image.camera.focal
            if image.depth is not None:
                arrays[f"depth{number}"] = image.depth.astype(np.float32)
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)
        return buffer.getvalue()

    def _load(self, index: int, camera: str) -> RgbdImage:
        unsaved = self._unsaved  # Another thread may replace it, but never changes it.
        captured = sorted({*unsaved, *self._saved}) or [index]
        nearest = captured[min(bisect.bisect_left(captured, index), len(captured) - 1)]
        reason = self._failures.get(nearest, "See run.log.")
        not_captured = NotCapturedError(f"The cameras could not be read then. {reason}")
        if nearest in unsaved:
            if not unsaved[nearest]:
                raise not_captured
            return unsaved[nearest][camera]
        if (folder := self._find_folder()) is None:
            raise not_captured
        path, number = folder / _file_name(nearest), self._cameras.index(camera)
        try:
            with np.load(path, allow_pickle=False) as arrays:
                if not arrays.files:
                    raise not_captured
                colour, depth = arrays[f"colour{number}"], arrays.get(f"depth{number}")
                height, width, _ = colour.shape
                pose = arrays[f"position{number}"], arrays[f"rotation{number}"]
                calibration = PinholeCamera(*pose, float(arrays[f"focal{number}"]), width, height)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"{relative_to_cwd(path)} is damaged: {format_error(error)}"
            ) from error
        return RgbdImage(colour, depth, calibration)
