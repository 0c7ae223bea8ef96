"""Camera tools: images, calibration, and world positions from depth. None reads ground truth."""

import math
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from rpent_nb._util.arrays import Floats
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_labels import region_of
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.interface import MasksItself
from rpent_nb.robots.perception.normals import dominant_normal, pixel_normals, smoothed_normal
from rpent_nb.robots.perception.shape import SurfaceStats, measure
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.tools.base import ArmTools, CameraName, Pair, Step, TiltedArmStatus
from rpent_nb.tools.definition import Number, ToolOutput, tool_method
from rpent_nb.tools.result import ImageLabel, ImageMark

_SAME_DEPTH_M = 0.0005  # Two depths that differ by less than this show the same surface.
_NORMAL_DECIMALS = 3
_NORMAL_MARGIN_PIXELS = 2  # How far from a pixel the neighbours that shape its normal lie.

Resolution = Literal["high", "low"]
"""The type of a `resolution` argument, which names one of RPent's two sizes of image."""
SIDES_PX: dict[Resolution, int] = {"high": 1024, "low": 256}


class EnvState(TiltedArmStatus):
    """The output of `view_env_state`: the arm's status, its base and the surface's height."""

    step: int
    episode_steps: int
    base_xyz: list[Number]
    surface_z: Number

    def pictured_step(self) -> int:
        return self.step


class Calibration(ToolOutput):
    """One camera's (3, 3) intrinsic matrix and (4, 4) camera-to-world transform."""

    intrinsics: list[list[float]]
    camera_to_world: list[list[float]]


class Calibrations(ToolOutput):
    """The output of `view_camera_meta`: the image size, and each camera's calibration."""

    image_size: int
    cameras: dict[str, Calibration]


class MarkedOutput(ToolOutput):
    """A measurement whose image shows the pixels that were measured."""

    _step: int | None = PrivateAttr(None)
    _marks: dict[str, list[ImageMark]] = PrivateAttr(default_factory=dict)

    def showing(self, step: int, camera: str, mark: ImageMark) -> Self:
        """Attach a camera's image after `step` calls, with a mark on it. Return this output."""
        self._step, self._marks = step, {camera: [mark]}
        return self

    def pictured_step(self) -> int | None:
        return self._step

    def tags(self) -> dict[str, list[ImageMark]]:
        return self._marks


class Point(MarkedOutput):
    """The output of `back_project` for one pixel.

    Attributes:
        xyz: The world position that the pixel shows, in metres.
        depth: Its distance along the optical axis, in metres.
        normal: The unit vector out of the surface there. None if no pixel beside it has depth.
    """

    xyz: list[Number]
    depth: Number
    normal: list[Number] | None = None


class MeasuredRegion(MarkedOutput, SurfaceStats):
    """The output of `back_project` for a region.

    Attributes:
        normal: The unit vector out of the surface, if at least half of the pixels share one.
    """

    normal: list[Number] | None = None


def _rounded_normal(normal: Floats | None) -> list[float] | None:
    return None if normal is None else (normal.round(_NORMAL_DECIMALS) + 0.0).tolist()


def without(view: CameraView, depth: Floats) -> CameraView:
    """Return a copy of a view with one object, such as the robot, masked out of its depth.

    Args:
        view: The camera's view of the whole scene.
        depth: The depth image of the object alone, with NaN in every other pixel.
    """
    margin = _SAME_DEPTH_M + view.noise_margin_m
    return replace(view, depth=np.where(view.depth > depth - margin, np.nan, view.depth))


class CameraToolBase(ArmTools):
    """The base class of tool groups that read camera images or take pixel coordinates.

    Attributes:
        resolution: The value of the call's `resolution` argument, if it has one.
    """

    resolution: Resolution | None = None

    @property
    def pixel_side(self) -> int:
        """The longer side of the images that the call's pixel arguments refer to."""
        return SIDES_PX[self.resolution] if self.resolution else self.context.options.image_side

    def images(self, step: int, size: int | None = None) -> CameraImages:
        """Return the images after `step` calls, by default at the size that pixels refer to."""
        images: CameraImages = self.context.episode.images(step, size or self.pixel_side)
        return images

    def image_shape(self, camera: str | None = None) -> tuple[int, int]:
        """Return the rows and columns that pixel arguments refer to. None is the first camera."""
        cameras = self.context.episode.spec.cameras
        rows, cols = cameras[camera or next(iter(cameras))].shape(self.pixel_side)
        return rows, cols

    def check_pixels(self, camera: str | None = None, /, **coordinates: int) -> None:
        """Refuse coordinates that lie outside a camera's image.

        Args:
            camera: The camera. By default, the first.
            **coordinates: Rows, whose names begin with "row", and columns.

        Raises:
            ToolError: If a coordinate is outside the image.
        """
        rows, cols = self.image_shape(camera)
        for name, value in coordinates.items():
            side = rows if name.startswith("row") else cols
            if not 0 <= value < side:
                raise ToolError(f"{name}={value} is outside the image: choose from 0-{side - 1}.")

    def view(self, step: int, camera: str, side: int | None = None) -> CameraView:
        """Return what a camera saw, by default at the size that pixel arguments refer to."""
        self._require_depth(camera)
        images = self.images(step, side)
        colour = None if self.context.options.no_images else images.render(camera)
        return CameraView(
            colour,
            images.depth(camera),
            images.calibration(camera),
            self.selected_arm.spec.surface_z,
            images.depth_noise_m,
        )

    def view_past_robot(self, step: int, camera: str, side: int | None = None) -> CameraView:
        """Return a camera's view with no depth where the robot sees itself, if it can tell."""
        view = self.view(step, camera, side)
        if not isinstance(self.simulator, MasksItself):
            return view
        size = max(view.camera.shape)
        return without(view, self.simulator.own_depth(self.state(step), camera, size))

    def points_at(self, step: int, camera: str, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Return the world points that some pixels show, shape (..., 3)."""
        self._require_depth(camera)
        images = self.images(step)
        return images.calibration(camera).back_project(rows, cols, images.depth(camera))

    def depth_cameras(self) -> list[str]:
        """Return the names of the cameras that give depth."""
        return [name for name, spec in self.context.episode.spec.cameras.items() if spec.has_depth]

    def _require_depth(self, camera: str) -> None:
        if camera not in (usable := self.depth_cameras()):
            choices = f" Choose from: {', '.join(usable)}." if usable else ""
            raise ToolError(f"The camera {camera} gives no depth.{choices}")


class LookTools(CameraToolBase):
    """The tool that reports the images and the arm's own readings. Any camera will do."""

    @tool_method
    def view_env_state(self, step: Step = -1) -> EnvState:
        """Look through both cameras and read the hand's state. Nothing moves.

        Args:
            step: Look at the scene as it was after this many calls. 0 is the start, -1 is now.
        """
        episode = self.context.episode
        return EnvState(
            step=episode.count(step),
            episode_steps=episode.progress(step)[0],
            base_xyz=self.selected_arm.spec.base_position.tolist(),
            surface_z=self.selected_arm.spec.surface_z,
            **self.hand_state(step),
        )


class CalibrationTools(LookTools):
    """`LookTools`, and the tool that reports calibration. They need no depth."""

    @tool_method
    def view_camera_meta(self, camera: CameraName | None = None, step: Step = -1) -> Calibrations:
        """Give the cameras' intrinsics and poses. Camera axes: x right, y down, z forward.

        Args:
            camera: Only this camera.
            step: As they were after this many calls; -1 is now.
        """
        images = self.images(step)
        cameras = {}
        for name in [camera] if camera else list(images):
            if not (calibration := images.calibration(name)).is_calibrated:
                continue
            cameras[name] = Calibration(
                intrinsics=calibration.intrinsics.round(3).tolist(),
                camera_to_world=calibration.pose.round(6).tolist(),
            )
        return Calibrations(image_size=images.size, cameras=cameras)


class CameraTools(CalibrationTools):
    """Tools that report camera images, calibration, depth and the arm's own readings."""

    @tool_method(unlisted_arguments=["resolution"])
    def back_project(
        self,
        row: int | None = None,
        col: int | None = None,
        step: Step = -1,
        camera: CameraName = "agentview",
        row_range: Pair | None = None,
        col_range: Pair | None = None,
        z_min: float | None = None,
        z_max: float | None = None,
        resolution: Resolution | None = None,
    ) -> Point | MeasuredRegion:
        """Find, from depth, the world position of a pixel or the shape of a region.

        Give row and col for one point on a visible surface. Give row_range and col_range for a
        region: you get its bounds, and the centre, size and heading of its highest 1.5 cm.
        `normal` points out of the surface. The image marks the pixels that were measured.

        Args:
            row: The pixel's row, from the top.
            col: The pixel's column, from the left.
            step: Use the image from after this many calls; -1 is now.
            camera: The image that the pixels refer to.
            row_range: The region's first and last row.
            col_range: The region's first and last column.
            z_min: Ignore what is lower. Just above surface_z drops the background.
            z_max: Ignore what is higher, such as the arm.
            resolution: Only for pixels of another image than the ones you are shown: high is of
                1,024 pixels, and low of 256.
        """
        self.resolution = resolution
        if row is not None and col is not None and not (row_range or col_range):
            self.check_pixels(camera, row=row, col=col)
            xyz = self.points_at(step, camera, row, col)
            if np.isnan(xyz).any():
                raise ToolError(f"Pixel ({row}, {col}) of {camera} shows only empty space.")
            calibration = self.images(step).calibration(camera)
            own, near = self._normals_in(step, camera, range(row, row + 1), range(col, col + 1))
            return Point(
                xyz=xyz.tolist(),
                depth=float((xyz - calibration.position) @ calibration.rotation[:, 2]),
                normal=_rounded_normal(smoothed_normal(own[0, 0], near)),
            ).showing(step, camera, ImageLabel(f"{row}, {col}", *self._pixel_as_shown(row, col)))
        if not (row_range and col_range and row is None and col is None):
            raise ToolError("back_project takes either row and col, or row_range and col_range.")
        height, width = self.image_shape(camera)
        rows = self._pixel_range(camera, "row_range", row_range, height)
        cols = self._pixel_range(camera, "col_range", col_range, width)
        pixels = tuple(np.meshgrid(rows, cols))
        points = self.points_at(step, camera, *pixels)
        low = -math.inf if z_min is None else z_min
        high = math.inf if z_max is None else z_max
        kept = (points[..., 2] >= low) & (points[..., 2] <= high)
        if not kept.any():
            raise ToolError(f"That region shows nothing with z between {low} and {high}.")
        mask = np.zeros((height, width), np.bool_)
        mask[pixels] = kept
        normal = dominant_normal(self._normals_in(step, camera, rows, cols)[0][kept.T])
        return MeasuredRegion(
            **dict(measure(points[kept])), normal=_rounded_normal(normal)
        ).showing(step, camera, region_of(self._mask_as_shown(mask, camera)))

    def _pixel_as_shown(self, row: int, col: int) -> tuple[int, int]:
        """Return a pixel of the call's as one of the image in its result."""
        shown = self.context.options.image_side
        return row * shown // self.pixel_side, col * shown // self.pixel_side

    def _mask_as_shown(self, mask: Pixels, camera: str) -> Pixels:
        """Resample a mask of the call's pixels to the size of the image in its result."""
        shape = self.context.episode.spec.cameras[camera].shape(self.context.options.image_side)
        rows, cols = (
            np.arange(new) * old // new for old, new in zip(mask.shape, shape, strict=True)
        )
        return mask[np.ix_(rows, cols)]

    def _normals_in(
        self, step: int, camera: str, rows: range, cols: range
    ) -> tuple[Floats, Floats]:
        """Return the normals of a window's pixels, and those of the window with a margin."""
        height, width = self.image_shape(camera)
        margin = _NORMAL_MARGIN_PIXELS
        top, left = max(rows.start - margin, 0), max(cols.start - margin, 0)
        padded = np.mgrid[
            top : min(rows.stop + margin, height), left : min(cols.stop + margin, width)
        ]
        normals = pixel_normals(self.points_at(step, camera, *padded))
        return normals[
            rows.start - top : rows.stop - top, cols.start - left : cols.stop - left
        ], normals

    def _pixel_range(self, camera: str, name: str, ends: list[int], side: int) -> range:
        first, last = sorted(ends)
        if last == side:  # Accept an exclusive end at the image's edge, as in a slice.
            last -= 1
        self.check_pixels(camera, **{f"{name}[0]": first, f"{name}[1]": last})
        return range(first, last + 1)
