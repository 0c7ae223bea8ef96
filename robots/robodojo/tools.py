"""The tools that only RoboDojo has: locating without depth, and going back to the start."""

import math
from typing import Literal

import numpy as np

from rpent_nb.env.camera import PinholeCamera
from rpent_nb.errors import ToolError
from rpent_nb.robots.robodojo import stereo
from rpent_nb.robots.robodojo.observation import ARMS
from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.camera import CameraToolBase, MarkedOutput
from rpent_nb.robots.tools.several_arms import ArmsMotion, SeveralArmTools, argument_name
from rpent_nb.tools.definition import Number, tool_method
from rpent_nb.tools.result import ImageLabel

_HOME_TOL_M = 0.004
_HOME_TOL_RAD = 0.02
_MAX_DISTANCE_M = 3.0  # A plane that is met further off than this is not the table.
_MIN_BASELINE_M = 0.01
_MIN_ANGLE_RAD = 0.05  # At this angle, a pixel's error moves a point by 5% of its distance.
_MAX_MISS_PX = 12  # Rays that pass each other by more than this show different things.
_BELOW_SURFACE_M = 0.02


class PlanePoint(MarkedOutput):
    """The output of `locate_on_plane`.

    Attributes:
        xyz: Where the pixel's ray meets the plane, in world metres.
        xy_per_z: How far x and y change for each metre that the point really is higher.
    """

    xyz: list[Number]
    xy_per_z: list[Number]


class TriangulatedPoint(MarkedOutput):
    """The output of `triangulate`.

    Attributes:
        xyz: The point, in world metres.
        other_point: Its row and column in the other image.
        gap_m: By how much the two rays miss each other.
        m_per_pixel: How far the point moves if one of the pixels is off by one.
    """

    xyz: list[Number]
    other_point: list[int]
    gap_m: Number
    m_per_pixel: Number


class CalibratedTools(CameraToolBase):
    """The base class of tool groups that need a camera's calibration, but no depth."""

    def calibration(self, camera: str, step: int, point: list[int] | None) -> PinholeCamera:
        """Return a camera's calibration after `step` calls, having checked a pixel of its image.

        Raises:
            ToolError: If there is no such calibrated camera, or the pixel is outside its image.
        """
        images = self.images(step)
        if camera not in images or not (calibration := images.calibration(camera)).is_calibrated:
            usable = [name for name in images if images.calibration(name).is_calibrated]
            raise ToolError(f"{camera} has no calibration. Choose from: {', '.join(usable)}.")
        if point:
            self.check_pixels(camera, row=point[0], col=point[1])
        return calibration


class PlaneTools(CalibratedTools):
    """Locating from one calibrated image."""

    @tool_method
    def locate_on_plane(
        self, point: Pair, camera: CameraName = "agentview", z: float | None = None, step: Step = -1
    ) -> PlanePoint:
        """Find the world position of a pixel whose height you know, by default on the table.

        Point where a thing touches the table, or give the height of the part that you point at.
        If that is really higher by h, x and y are off by h times `xy_per_z`.

        Args:
            point: The pixel's row and column.
            camera: The image that it is in.
            z: The world height of what it shows, in metres. By default, the table's.
            step: Use the image from after this many calls; -1 is now.
        """
        calibration, (row, col) = self.calibration(camera, step, point), point
        z = self.selected_arm.spec.surface_z if z is None else z
        xyz = stereo.on_plane(calibration, (row, col), z)
        if xyz is None or math.dist(xyz, calibration.position) > _MAX_DISTANCE_M:
            raise ToolError(f"Pixel ({row}, {col}) of {camera} looks at nothing near at z={z}.")
        ray = calibration.rays(row, col)
        return PlanePoint(xyz=xyz.tolist(), xy_per_z=(ray[:2] / ray[2]).tolist()).showing(
            step, camera, ImageLabel(f"{row}, {col}", row, col)
        )


class TriangulationTools(CalibratedTools):
    """Locating from two calibrated images."""

    @tool_method
    def triangulate(
        self,
        point: Pair,
        camera: CameraName,
        other_camera: Literal["cam_head", "cam_left_wrist", "cam_right_wrist"],
        other_point: Pair | None = None,
        step: Step = -1,
        other_step: Step = -1,
    ) -> TriangulatedPoint:
        """Find a point's world position, with its height, from two images that both show it.

        Use two cameras, or one wrist camera before and after a move. The thing itself must not
        have moved. Choose a corner or a mark. The result's image shows it in the other view.

        Args:
            point: The pixel's row and column in the first image.
            camera: The first image's camera.
            other_camera: The other image's camera.
            other_point: The same spot's pixel there. Left out, it is sought by its colours.
            step: The first image is from after this many calls; -1 is now.
            other_step: The same for the other image.
        """
        first, pixel = self.calibration(camera, step, point), (point[0], point[1])
        other = self.calibration(other_camera, other_step, other_point)
        if math.dist(first.position, other.position) < _MIN_BASELINE_M:
            raise ToolError(
                "Both images were taken from the same place. Use two cameras, or move the hand "
                "sideways by 0.05 or more, and give the earlier image's step."
            )
        if other_point:
            match = np.array(other_point, float)
        elif self.context.options.no_images:
            raise ToolError("Give other_point: seeking it needs colour, which this run lacks.")
        else:
            image = self.images(step).render(camera)
            other_image = self.images(other_step).render(other_camera)
            lowest_z = self.selected_arm.spec.surface_z - _BELOW_SURFACE_M
            found = stereo.find_match(image, first, pixel, other_image, other, lowest_z)
            if found is None:
                raise ToolError(
                    f"No one place in {other_camera} clearly matches that pixel. Give "
                    "other_point, or choose a corner or a mark that both images show."
                )
            match = found
        crossing = stereo.cross_rays(first, pixel, other, (match[0], match[1]))
        if crossing.angle < _MIN_ANGLE_RAD:
            raise ToolError("The two rays are nearly parallel. Take views from further apart.")
        pixel_m = max(
            math.dist(crossing.point, view.position) / view.focal for view in (first, other)
        )
        if not crossing.is_ahead or crossing.gap > _MAX_MISS_PX * pixel_m:
            how = f"miss each other by {crossing.gap:.3f} m" if crossing.is_ahead else "diverge"
            raise ToolError(f"The two rays {how}, so the pixels show different spots.")
        row, col = (round(value) for value in match)
        return TriangulatedPoint(
            xyz=crossing.point.tolist(),
            other_point=[row, col],
            gap_m=crossing.gap,
            m_per_pixel=pixel_m / math.sin(crossing.angle),
        ).showing(other_step, other_camera, ImageLabel(f"{row}, {col}", row, col))


class HomeTools(SeveralArmTools):
    """The return to the starting pose, which many of RoboDojo's tasks end with."""

    @tool_method
    def go_home(self, only: Literal["left", "right"] | None = None) -> ArmsMotion:
        """Take the hands back to their starting poses, along straight lines that avoid nothing.

        The fingers stay as they are.

        Args:
            only: Move just this arm.
        """
        targets: dict[str, object] = {}
        for arm in [only] if only else ARMS:
            start = self.simulator.arm(arm).end_effector(self.state(0))
            pose = {"xyz": start.position.tolist(), **start.angles._asdict()}
            targets |= {argument_name(arm, name): value for name, value in pose.items()}
        return self.move_arms(_HOME_TOL_M, _HOME_TOL_RAD, **targets)  # type: ignore[arg-type]
