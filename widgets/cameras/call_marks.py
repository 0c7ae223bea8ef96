"""Place a call's points, pixels and path on a camera's image, where `front/tile.js` draws them."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import Orbit, PinholeCamera, Point
from rpent_nb.env.frame import CameraImages
from rpent_nb.errors import RPentError, UsageError
from rpent_nb.record.reader import RunReader
from rpent_nb.record.trace import CallRecord
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets.state.spatial_arguments import ImagePlace, SpatialArguments, WorldPoint
from rpent_nb.widgets.state.types import DraftCall
from rpent_nb.widgets.state.view_model import ViewModel

_PATH_POINTS = 60  # A longer path is thinned to about this many points.
_MOST_LABELS = 12  # With more marks than this, their labels would hide the picture.
_KEPT_POINTS = 128  # How many back-projected pixels are remembered.


@dataclass(frozen=True)
class Marks:
    """A call to draw on a tile.

    Attributes:
        points: Its world points.
        pixels: Its pixels and regions, each with the index of the state whose image it is in.
        path: The end effector's path in world metres, or nothing if it is not known.
        image_size: The longer side of the images that its pixels refer to.
    """

    points: tuple[WorldPoint, ...]
    pixels: tuple[tuple[ImagePlace, int], ...]
    path: tuple[Point, ...]
    image_size: int


class MarkFinder:
    """Finds the marks of the call in view. It reads a call once, though every step asks."""

    def __init__(self, view_model: ViewModel) -> None:
        self._view_model = view_model
        self._latest: tuple[object, SpatialArguments] = (None, SpatialArguments())
        self._saved: tuple[EpisodeView | None, dict[str, Mapping[str, Any]]] = (None, {})

    def of_next_call(self) -> Marks | None:
        """Return the marks of the call that may be made next, if there is one."""
        view_model = self._view_model
        if (call := view_model.next_call) is None:
            return None
        earlier, path = view_model.branch_index.calls, view_model.path_preview.path
        return self._marks(call, earlier, len(earlier), path, view_model.episode.image_size)

    def of_call(self, n: int) -> Marks | None:
        """Return the marks of call number `n` of the branch in view. 0 is the start."""
        calls = self._view_model.branch_index.calls
        if not n or not (side := calls[n - 1].image_side):
            return None
        return self._marks(
            DraftCall(calls[n - 1].tool, calls[n - 1].arguments), calls, n - 1, (), side
        )

    def _marks(
        self,
        call: DraftCall,
        calls: Sequence[CallRecord],
        made_after: int,
        path: tuple[Point, ...],
        image_size: int,
    ) -> Marks:
        key = self._view_model.episode, call
        if key != self._latest[0]:
            self._latest = key, SpatialArguments.of(call.arguments, self._schema_of(call.tool))
        found, pixels = self._latest[1], []
        for place in found.pixels:
            step = made_after if place.step == -1 else place.step
            if 0 <= step <= made_after:
                pixels.append((place, calls[step - 1].state if step else 0))
        return Marks(found.points, tuple(pixels), path, image_size)

    def _schema_of(self, name: str) -> Mapping[str, Any] | None:
        """Return the JSON schema of a tool's arguments, or None if it is not known."""
        view_model = self._view_model
        if view_model.open:
            with contextlib.suppress(RPentError):  # A user's file of tools may be broken just now.
                session = view_model.session
                run = session.latest_run
                tool = (run and run.tools.get(name)) or session.tools.get(name)
                return tool.schema.parameters if tool else None
            return None
        if self._saved[0] != view_model.episode:
            self._saved = view_model.episode, {}
            with contextlib.suppress(UsageError):  # A damaged file costs only the defaults.
                schemas = RunReader(view_model.result.output_dir).tools
                self._saved[1].update({schema.name: schema.parameters for schema in schemas})
        return self._saved[1].get(name)


class MarkProjector:
    """Finds where marks fall on a tile. Use it on the thread that draws the tiles.

    Args:
        frame: Returns the images of an episode's state.
    """

    def __init__(self, frame: Callable[[EpisodeView, int], CameraImages]) -> None:
        self._frame = frame
        self._seen_from = functools.lru_cache(2)(self._calibration)
        self._world_point = functools.lru_cache(_KEPT_POINTS)(self._back_project)

    def project(
        self, episode: EpisodeView, state_index: int, camera: str | Orbit, marks: Marks
    ) -> dict[str, Any]:
        """Place marks on one camera's image of a state.

        A pixel shows only on its own camera. If that camera has moved since the pixel's image, it
        shows where the camera now sees what the pixel showed, and a region does not show.

        Returns:
            Whichever of `targets` (each a point and a label), `path` (points) and `boxes` (each two
            corners) there are. A point is [x, y], as fractions of the width and the height. One of
            the path is None if it is behind the camera.
        """
        frame = self._frame(episode, state_index)
        own = [pair for pair in marks.pixels if camera == (pair[0].camera or frame.cameras[0])]
        if not (marks.points or marks.path or own):  # Most calls need no calibration.
            return {}
        calibration = frame.calibration(camera, marks.image_size)

        def fraction(pixel: Floats | tuple[float, float]) -> list[float] | None:
            if not np.isfinite(pixel).all():
                return None
            return (np.add(pixel, 0.5) / calibration.shape)[::-1].round(4).tolist()

        placed = [(fraction(calibration.project(xyz)), label) for label, xyz in marks.points]
        boxes = []
        for place, seen_in in own:
            source = episode, seen_in, camera, marks.image_size
            has_moved = seen_in != state_index and not np.allclose(
                self._seen_from(*source).pose, calibration.pose, atol=1e-4
            )
            label = place.label if place.step == -1 else f"{place.label}, step={place.step}"
            if len(place.corners) > 1:
                boxes += [] if has_moved else [[fraction(corner) for corner in place.corners]]
            elif not has_moved:
                placed.append((fraction(place.corners[0]), label))
            elif (xyz := self._world_point(*source, place.corners[0])) is not None:
                placed.append((fraction(calibration.project(xyz)), label))
        count = len(marks.points) + len(marks.pixels)
        is_labelled = 1 < count <= _MOST_LABELS or (count == 1 and own and own[0][0].step != -1)
        path = marks.path[:: len(marks.path) // _PATH_POINTS + 1] + marks.path[-1:]
        found = {
            "targets": [[at, label if is_labelled else ""] for at, label in placed if at],
            "path": [fraction(pixel) for pixel in calibration.project(path)] if path else [],
            "boxes": boxes,
        }
        return {name: value for name, value in found.items() if value}

    def _calibration(
        self, episode: EpisodeView, state_index: int, camera: str, size: int
    ) -> PinholeCamera:
        return self._frame(episode, state_index).calibration(camera, size)

    def _back_project(
        self,
        episode: EpisodeView,
        state_index: int,
        camera: str,
        size: int,
        pixel: tuple[float, float],
    ) -> Floats | None:
        """Return the world point that a pixel showed, or None if that can't be known."""
        calibration = self._seen_from(episode, state_index, camera, size)
        (row, col), (height, width) = map(round, pixel), calibration.shape
        if not (0 <= row < height and 0 <= col < width and episode.has_depth(camera)):
            return None
        depth = self._frame(episode, state_index).depth(camera, size)
        return calibration.back_project(row, col, depth)
