"""Answer what `robo` reads without a call: the arm's state, images, depth and calibration.

A reading moves nothing and is not recorded. It depends only on the calls before it, so code that
runs again after a rewind reads what it read the first time.
"""

import io
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.images import png
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.options import Options
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.inspector import SceneOutline
from rpent_nb.errors import ToolError, UsageError, unknown_name_message
from rpent_nb.record.trace import CallRecord
from rpent_nb.tools.context import EpisodeAccess
from rpent_nb.tools.reserved_names import VLA_TOOLS

SHOW = "show"
"""The query by which code asks to see a camera. Its answer is the camera's name."""

_SIDES_PX = {"high": 1024, "low": 256}
_MIN_REGION_PIXELS = 8  # RPent's limit.
_FLOOR_HEIGHTS_M = (-0.2, 0.12)  # What RPent paints as floor.
_FLOOR_CAMERA = "navview"
_GREEN = np.array([0, 255, 0])
# A reading is refused in a run without the tool that gives the same.
_NEEDED_TOOLS = {
    **dict.fromkeys(("image", "depth", "artifact", SHOW), "view_env_state"),
    **dict.fromkeys(("world_map", "region", "floor"), "back_project"),
    "calibration": "view_camera_meta",
}


class Query(BaseModel):
    """One request for a reading. It may come from the sandbox, so nothing in it is trusted."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    what: Literal[
        "done",
        "arm",
        "state",
        "motions",
        "openings",
        "criteria",
        "shape",
        "show",
        "image",
        "depth",
        "world_map",
        "region",
        "floor",
        "calibration",
        "artifact",
    ]
    step: int = -1
    camera: str = ""
    resolution: Literal["high", "low"] | None = None
    name: str = ""
    count: int = Field(default=0, ge=0)
    row_range: tuple[float, float] = (0, 0)
    col_range: tuple[float, float] = (0, 0)
    z_min: float | None = None
    z_max: float | None = None


@dataclass(frozen=True)
class Readings:
    """The readings of an episode at one moment.

    Attributes:
        episode: Its states, or those of a preview.
        options: They say what may be read.
        tools: The names of the reader's tools.
        now: The moment, as a number of calls, or -1 for the present state.
        look: Returns the data of `view_env_state` after some calls.
        openings: Returns the gap between the fingers in the last states up to some call.
        outline: Returns the scene's goal and objects, if the robot can, and marks the episode.
    """

    episode: EpisodeAccess
    options: Options
    tools: Collection[str]
    now: int
    look: Callable[[int], dict[str, Any]]
    openings: Callable[[int, int], list[float]]
    outline: Callable[[], SceneOutline | None]

    def answer(self, request: Mapping[str, Any]) -> Any:
        """Return a JSON value, an array or bytes, for the fields of a `Query`.

        Raises:
            ToolError: If the query is invalid, or the run does not allow it.
        """
        try:
            query = Query.model_validate(request)
        except ValidationError as error:
            raise ToolError(format_validation_error(error)) from None
        try:
            return self._answer(query)
        except UsageError as error:  # Such as a camera without depth.
            raise ToolError(str(error)) from None

    def _answer(self, query: Query) -> Any:
        if (tool := _NEEDED_TOOLS.get(query.what)) and tool not in self.tools:
            raise ToolError(f"That needs the tool {tool}, which this run does not have.")
        return getattr(self, f"_{query.what}")(query)

    @property
    def _calls(self) -> list[CallRecord]:
        return list(self.episode.branch[: self.episode.count(self.now)])

    def _step(self, query: Query) -> int:
        if query.step == -1:
            return self.now
        if not 0 <= query.step <= (last := self.episode.count(self.now)):
            raise ToolError(f"No step {query.step}: choose from 0-{last}, or -1 for now.")
        return query.step

    def _done(self, query: Query) -> bool | None:
        step = self._step(query)
        if self.options.hide_success:
            return None
        if self.episode.progress(step)[1] is not None:
            return True
        calls = self.episode.branch[: self.episode.count(step)]
        return None if calls and not calls[-1].judged else False

    def _arm(self, query: Query) -> dict[str, Any]:
        step = self._step(query)
        reading = self.look(step)
        if not reading.keys() >= {"hand_xyz", "yaw", "pitch", "roll", "opening"}:
            raise ToolError("This robot reports no arm's state. Use view_env_state().")
        steps = self.episode.progress(step)[0]
        has_ended = self.episode.is_over and steps == self.episode.steps
        motions = [c.tool for c in self.episode.branch[: self.episode.count(step)] if c.moved]
        return reading | {
            "terminated": reading.get("success"),
            "truncated": has_ended or steps >= self.options.max_episode_steps,
            "after_vla": bool(motions) and motions[-1] in VLA_TOOLS,
            "object_names": None,
        }

    def _state(self, query: Query) -> dict[str, Any]:
        reading = self._arm(query)
        if self.options.perception == "sim" and (outline := self.outline()):
            reading["object_names"] = [name for name in outline.radii if name not in outline.parts]
        return reading

    def _criteria(self, _query: Query) -> str:
        if self.options.perception != "sim":
            raise ToolError(
                "success_criteria() is ground truth. It needs --perception sim, which marks the "
                "result as privileged."
            )
        if (outline := self.outline()) is None:
            raise ToolError("This robot can't describe its goal.")
        return outline.check_source or "\n".join(clause.text for clause in outline.goal)

    def _motions(self, _query: Query) -> list[int]:
        """Return the number of each call that was a motion, even one that needed no step."""
        return [
            number
            for number, call in enumerate(self._calls, 1)
            if call.moved or (not call.is_cell and "arrived" in call.result.data)
        ]

    def _openings(self, query: Query) -> list[float]:
        step = self._step(query)
        count = min(query.count, self.episode.progress(step)[0])
        return [round(opening, 4) for opening in self.openings(step, count)]

    def _side(self, query: Query) -> int:
        return _SIDES_PX[query.resolution] if query.resolution else self.options.image_side

    def _camera(self, query: Query) -> str:
        if query.camera not in (cameras := self.episode.spec.cameras):
            raise ToolError(unknown_name_message("camera", query.camera, cameras))
        return query.camera

    def _images(self, query: Query) -> CameraImages:
        images: CameraImages = self.episode.images(self._step(query), self._side(query))
        return images

    def _shape(self, query: Query) -> list[int]:
        return list(self.episode.spec.cameras[self._camera(query)].shape(self._side(query)))

    def _show(self, query: Query) -> str:
        if self.options.no_images:
            raise ToolError("This run has no images.")
        return self._camera(query)

    def _image(self, query: Query) -> Image:
        return self._images(query).render(self._show(query))

    def _depth(self, query: Query) -> Floats:
        return self._images(query).depth(self._camera(query)).astype(np.float32)

    def _points(self, query: Query, window: tuple[slice, slice]) -> Floats:
        images, camera = self._images(query), self._camera(query)
        depth = images.depth(camera)
        rows, cols = (np.arange(size)[part] for size, part in zip(depth.shape, window, strict=True))
        return images.calibration(camera).back_project(rows[:, None], cols[None], depth)

    def _world_map(self, query: Query) -> Floats:
        return self._points(query, (slice(None), slice(None))).astype(np.float32)

    def _region(self, query: Query) -> dict[str, Any]:
        rows, cols = (
            slice(*sorted(int(min(max(end, 0), size)) for end in ends))
            for ends, size in zip(
                (query.row_range, query.col_range), self._shape(query), strict=True
            )
        )
        points = self._points(query, (rows, cols)).reshape(-1, 3)
        low = -np.inf if query.z_min is None else query.z_min
        high = np.inf if query.z_max is None else query.z_max
        points = points[(points[:, 2] >= low) & (points[:, 2] <= high)]
        if len(points) < _MIN_REGION_PIXELS:
            raise ToolError(
                f"That window has {len(points)} pixels with z between {low} and {high}, and needs "
                f"{_MIN_REGION_PIXELS}. Widen the window or the heights."
            )
        median, middle = np.median(points, axis=0), (points.min(axis=0) + points.max(axis=0)) / 2
        return {
            "center_xyz": np.append(middle[:2], median[2]).round(4).tolist(),
            "median_xyz": median.round(4).tolist(),
            "n_valid": len(points),
            "step": self.episode.count(self._step(query)),
        }

    def _floor(self, query: Query) -> Image:
        query = query.model_copy(update={"camera": _FLOOR_CAMERA})
        image, heights = self._image(query).copy(), self._world_map(query)[..., 2]
        is_floor = (heights >= _FLOOR_HEIGHTS_M[0]) & (heights <= _FLOOR_HEIGHTS_M[1])
        image[is_floor] = (image[is_floor] + _GREEN) // 2
        return image

    def _calibration(self, query: Query) -> dict[str, Any]:
        calibration = self._images(query).calibration(self._camera(query))
        if not calibration.is_calibrated:
            raise ToolError(f"The camera {query.camera} is not calibrated.")
        intrinsics, (height, width) = calibration.intrinsics.tolist(), calibration.shape
        return {
            "intrinsic_K": intrinsics,  # RPent's name on LIBERO,
            "intrinsic": intrinsics,  # and on RoboCasa.
            "extrinsic_cam2world": calibration.pose.tolist(),
            "height": height,
            "width": width,
        }

    def _artifact(self, query: Query) -> bytes:
        """Return a reading as the file that RPent saves it in."""
        files = _artifacts(self.episode.spec.cameras)
        if query.name not in files:
            raise ToolError(unknown_name_message("artifact", query.name, files))
        value = self._answer(query.model_copy(update=files[query.name]))
        if query.name.endswith(".png"):
            return png(value)
        if query.name.endswith(".json"):
            return json.dumps(value).encode()
        np.savez(buffer := io.BytesIO(), array=value)
        return buffer.getvalue()


def _artifacts(cameras: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the fields of the query that each of RPent's file names stands for."""
    kinds = {
        ".png": ("image", "low"),
        "_high.png": ("image", "high"),
        "_depth.npz": ("depth", "low"),
        "_world.npz": ("world_map", "low"),
        "_world_high.npz": ("world_map", "high"),
        "_metadata.json": ("calibration", "low"),
    }
    files = {
        camera + suffix: {"what": what, "camera": camera, "resolution": resolution}
        for camera in cameras
        for suffix, (what, resolution) in kinds.items()
    }
    if _FLOOR_CAMERA in cameras:
        files[f"{_FLOOR_CAMERA}_floor.png"] = {"what": "floor", "resolution": "low"}
    return files
