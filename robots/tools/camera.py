"""Tools that look: images, calibration, and world positions from depth. None reads ground truth."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.perception.shape import SurfaceStats, measure
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.tools.base import ArmStatus, ArmTools, CameraName, Pair, Step
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

_SAME_M = 0.0005


class EnvState(ArmStatus):
    step: int
    episode_steps: int
    base_xyz: list[Number]
    surface_z: Number

    def pictured_step(self) -> int:
        return self.step


class Calibration(ToolOutput):
    intrinsics: list[list[float]]
    camera_to_world: list[list[float]]


class Calibrations(ToolOutput):
    image_size: int
    cameras: dict[str, Calibration]


class Point(ToolOutput):
    xyz: list[Number]
    depth: Number


def without(view: CameraView, depth: Floats) -> CameraView:
    """A view with no depth where it shows something whose own depth is known."""
    return replace(view, depth=np.where(view.depth > depth - _SAME_M, np.nan, view.depth))


class CameraToolBase(ArmTools):
    """Tools that take pixels."""

    def check_pixels(self, **coordinates: int) -> None:
        """Refuse coordinates that lie outside the image."""
        side = self.context.options.image_side
        for name, value in coordinates.items():
            if not 0 <= value < side:
                raise ToolError(f"{name}={value} is outside the image: choose from 0-{side - 1}.")

    def view(self, step: int, camera: str, side: int | None = None) -> CameraView:
        """What a camera saw, by default at the size that pixel arguments refer to."""
        simulator, options, state = self.simulator, self.context.options, self.state(step)
        lens = (camera, side or options.image_side)
        colour = None if options.no_images else simulator.render(state, None, *lens, "fast")
        depth, calibration = simulator.depth(state, *lens), simulator.camera(state, *lens)
        return CameraView(colour, depth, calibration, simulator.scene.surface_z)

    def view_past_robot(self, step: int, camera: str, side: int | None = None) -> CameraView:
        """The same, with no depth where the robot sees itself."""
        view = self.view(step, camera, side)
        return without(view, self.simulator.own_depth(self.state(step), camera, view.camera.size))

    def points_at(self, step: int, camera: str, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """The world points that some pixels show."""
        view = (self.state(step), camera, self.context.options.image_side)
        return self.simulator.camera(*view).back_project(rows, cols, self.simulator.depth(*view))


class CameraTools(CameraToolBase):
    """What the cameras and the robot's own sensors give."""

    @tool_method
    def view_env_state(self, step: Step = -1) -> EnvState:
        """Look through both cameras and read the hand's state. Nothing moves.

        Args:
            step: Look at the scene as it was after this many calls. 0 is the start, -1 is now.
        """
        episode, scene = self.context.episode, self.simulator.scene
        return EnvState(
            step=episode.count(step),
            episode_steps=episode.progress(step)[0],
            base_xyz=scene.base.tolist(),
            surface_z=scene.surface_z,
            **self.hand_state(step),
        )

    @tool_method
    def view_camera_meta(self, camera: CameraName | None = None, step: Step = -1) -> Calibrations:
        """Give the cameras' intrinsics and poses. Camera axes: x right, y down, z forward.

        Args:
            camera: Only this camera.
            step: As they were after this many calls; -1 is now.
        """
        side, cameras = self.context.options.image_side, {}
        for name in [camera] if camera else self.simulator.cameras:
            view = self.simulator.camera(self.state(step), name, side)
            cameras[name] = Calibration(
                intrinsics=view.intrinsics.round(3).tolist(),
                camera_to_world=view.pose.round(6).tolist(),
            )
        return Calibrations(image_size=side, cameras=cameras)

    @tool_method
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
    ) -> Point | SurfaceStats:
        """Find, from depth, the world position of a pixel or the shape of a region.

        Give row and col for one point on a visible surface. Give row_range and col_range for a
        region: you get its bounds, and the centre, size and heading of its highest 1.5 cm.

        Args:
            row: The pixel's row, from the top.
            col: The pixel's column, from the left.
            step: Use the image from after this many calls; -1 is now.
            camera: The image that the pixels refer to.
            row_range: The region's first and last row.
            col_range: The region's first and last column.
            z_min: Ignore what is lower. Just above surface_z drops the background.
            z_max: Ignore what is higher, such as the arm.
        """
        if row is not None and col is not None and not (row_range or col_range):
            self.check_pixels(row=row, col=col)
            xyz = self.points_at(step, camera, row, col)
            if np.isnan(xyz).any():
                raise ToolError(f"Pixel ({row}, {col}) of {camera} shows only empty space.")
            view = self.simulator.camera(self.state(step), camera, self.context.options.image_side)
            return Point(xyz=xyz.tolist(), depth=float((xyz - view.position) @ view.rotation[:, 2]))
        if not (row_range and col_range and row is None and col is None):
            raise ToolError("back_project takes either row and col, or row_range and col_range.")
        rows, cols = self._span("row_range", row_range), self._span("col_range", col_range)
        points = self.points_at(step, camera, *np.meshgrid(rows, cols)).reshape(-1, 3)
        low, high = -math.inf if z_min is None else z_min, math.inf if z_max is None else z_max
        kept = points[(points[:, 2] >= low) & (points[:, 2] <= high)]
        if not len(kept):
            raise ToolError(f"That region shows nothing with z between {low} and {high}.")
        return measure(kept)

    def _span(self, name: str, ends: list[int]) -> range:
        first, last = sorted(ends)
        last -= last == self.context.options.image_side  # As in a slice that runs to the edge.
        self.check_pixels(**{f"{name}[0]": first, f"{name}[1]": last})
        return range(first, last + 1)
