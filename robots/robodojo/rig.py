"""The geometry that the client does not send: the table, the arms' grippers, and the cameras."""

import math
import os
import tomllib
from typing import Annotated, Literal, Self

import numpy as np
import PIL.Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from scipy.spatial.transform import Rotation

from rpent_nb._util import files
from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.spelling import find_name, typed_path
from rpent_nb.env.camera import PinholeCamera, Point, RgbdImage
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.robots.robodojo.observation import CAMERAS, WRIST_OF, CameraData, Observation

PRESET = "arx_x5"

_MAX_FILE_BYTES = 100_000
_CENTRED_PX = 1.0  # An image that is this near to the ideal pinhole's is used as it is.
_STRICT = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

_Focal = Annotated[float, Field(gt=1, lt=1e6)]


def rotation_of(pose: Floats) -> Floats:
    """Return the (3, 3) rotation of a pose that ends in a quaternion, w first."""
    return Rotation.from_quat(pose[[4, 5, 6, 3]]).as_matrix()


class CameraMount(BaseModel):
    """One camera's calibration. What is left out is taken from the client, if that sends it.

    Attributes:
        focal: The focal length in pixels, or one for x and one for y.
        principal_point: Its column and row. By default, the image's centre.
        width: The width of the image that those two refer to. By default, the client's.
        position: Where the camera is, in metres: in the world, or for a wrist camera in the frame
            of its arm's `ee_pose`.
        forward: The direction in which it looks, in the same frame.
        up: A direction that is up in its image, in the same frame.
    """

    model_config = _STRICT

    focal: _Focal | tuple[_Focal, _Focal] | None = None
    principal_point: tuple[float, float] | None = None
    width: Annotated[int, Field(gt=0)] | None = None
    position: Point | None = None
    forward: Point | None = None
    up: Point = (0, 0, 1)

    @model_validator(mode="after")
    def _check_pose(self) -> Self:
        if (self.position is None) != (self.forward is None):
            raise ValueError("give both position and forward, or neither")
        if self.forward and np.linalg.norm(np.cross(self.forward, self.up)) < 1e-6:
            raise ValueError("forward must not be zero, nor parallel to up")
        if self.principal_point and self.focal is None:
            raise ValueError("principal_point needs focal")
        return self

    def axes(self) -> Floats:
        """Return the camera's axes as columns: x right, y down, z forward."""
        forward = np.array(self.forward, float)
        right = np.cross(forward, self.up)
        axes = np.column_stack([right, np.cross(forward, right), forward])
        return axes / np.linalg.norm(axes, axis=0)


class RigSpec(BaseModel):
    """The contents of a rig file. The defaults are RoboDojo's two ARX X5 arms, with no cameras.

    An `ee_pose` has its x axis along the fingers, which close along its y axis.

    Attributes:
        surface_z: The table's height, in metres.
        left_base: Where the left arm is mounted, in world metres.
        right_base: The same for the right arm.
        base_yaw: The direction that the arms face, in radians from +x toward +y.
        finger_offset: From `ee_pose` to the middle of the finger pads, in metres.
        max_opening: The gap between fully open fingers, in metres.
        overtravel: How far past shut a gripper command of 0 aims, in metres. RoboDojo reports the
            fingers' target, which it keeps within this distance of fingers that are blocked.
        camera_axes: Those of the client's extrinsic matrices: `opengl` looks along -z with y up, as
            Isaac Sim does, and `opencv` along +z with y down.
        cameras: Their calibration, by name.
    """

    model_config = _STRICT

    surface_z: float = 0.765
    left_base: Point = (-0.3, -0.45, 0.765)
    right_base: Point = (0.3, -0.45, 0.765)
    base_yaw: float = math.pi / 2
    finger_offset: Annotated[float, Field(ge=0, le=1)] = 0.145
    max_opening: Annotated[float, Field(gt=0, le=1)] = 0.088
    overtravel: Annotated[float, Field(ge=0, le=1)] = 0.02
    camera_axes: Literal["opengl", "opencv"] = "opengl"
    cameras: dict[str, CameraMount] = {}

    def missing(self, name: str, data: CameraData) -> list[str]:
        """Return what neither this nor the client gives of a camera's calibration."""
        mount, missing = self.cameras.get(name, CameraMount()), []
        if mount.focal is None and data.intrinsics is None:
            missing.append("intrinsic_matrix")
        if mount.position is None and data.pose is None:
            missing.append("extrinsic_matrix")
        return missing

    def image(self, name: str, observation: Observation) -> RgbdImage:
        """Return a camera's image with its calibration, or else with none and with no depth."""
        data = observation.cameras[name]
        height, width, _ = data.colour.shape
        if self.missing(name, data):
            return RgbdImage(data.colour, None, PinholeCamera.uncalibrated(width, height))
        mount, middle = self.cameras.get(name, CameraMount()), np.array([width, height]) / 2
        if mount.focal is not None:
            scale = width / (mount.width or width)
            focals = scale * np.broadcast_to(mount.focal, 2)
            centre = scale * np.add(mount.principal_point, 0.5) if mount.principal_point else middle
        else:
            assert data.intrinsics is not None
            focals, centre = data.intrinsics.diagonal()[:2], data.intrinsics[:2, 2] + 0.5
        camera = PinholeCamera(*self._pose(name, observation), float(focals[0]), width, height)
        stretch = focals[1] / focals[0]
        if max(*np.abs(centre - middle), abs(stretch - 1) * middle[1]) <= _CENTRED_PX:
            return RgbdImage(data.colour, data.depth, camera)
        # Resample to square pixels and a central principal point, which `PinholeCamera` assumes.
        to_source = (1, 0, centre[0] - middle[0], 0, stretch, centre[1] - stretch * middle[1])
        warp = (width, height), PIL.Image.Transform.AFFINE, to_source
        colour = PIL.Image.fromarray(data.colour).transform(*warp, PIL.Image.Resampling.BILINEAR)
        depth = None
        if data.depth is not None:
            source = PIL.Image.fromarray(data.depth.astype(np.float32))
            depth = np.asarray(source.transform(*warp, fillcolor=math.nan), np.float64)
        return RgbdImage(np.asarray(colour), depth, camera)

    def _pose(self, name: str, observation: Observation) -> tuple[Floats, Floats]:
        """Return a camera's position and OpenCV axes in the world."""
        mount, sent = self.cameras.get(name, CameraMount()), observation.cameras[name].pose
        if mount.position is None:
            assert sent is not None
            return sent[:3, 3], sent[:3, :3] * ([1, -1, -1] if self.camera_axes == "opengl" else 1)
        if name not in WRIST_OF:
            return np.array(mount.position), mount.axes()
        link = observation.poses[WRIST_OF[name]]
        return link[:3] + rotation_of(link) @ mount.position, rotation_of(link) @ mount.axes()


# The head camera's numbers follow from RoboDojo's configuration. The wrist cameras' mount is in its
# assets, so these are the figures that PyRUA-Lean measured in the simulator.
_X5_WRIST = CameraMount(
    focal=397.04, width=640, position=(0.08484, 0, 0.05094), forward=(3**0.5, 0, -1)
)
X5_RIG = RigSpec(
    cameras={
        "cam_head": CameraMount(
            focal=288.13, width=640, position=(0, -0.41, 1.308), forward=(0, 1, -(3**0.5))
        ),
        "cam_left_wrist": _X5_WRIST,
        "cam_right_wrist": _X5_WRIST,
    }
)


def load_rig(source: str | os.PathLike[str] | None) -> RigSpec:
    """Return the rig that the `rig` setting names: the preset, a TOML file, or the defaults.

    Raises:
        UsageError: If the file is missing or malformed.
    """
    if source is None:
        return RigSpec()
    if isinstance(source, str) and find_name(source, [PRESET]):
        return X5_RIG
    path = typed_path(source)
    name = files.relative_to_cwd(path)
    if not path.exists():
        raise UsageError(f"No rig {name}: give {PRESET}, or a TOML file.")
    try:
        content = tomllib.loads(files.read_text(path, _MAX_FILE_BYTES, name))
        if unknown := sorted(content.keys() - RigSpec.model_fields.keys()):
            problem = unknown_name_message("key", unknown[0], RigSpec.model_fields)
            raise UsageError(f"{name}: {problem}")
        rig = RigSpec(**content)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML: {error}") from None
    except ValidationError as error:
        raise UsageError(f"{name}: {format_validation_error(error)}") from None
    if unknown := sorted(rig.cameras.keys() - set(CAMERAS)):
        raise UsageError(f"{name}: {unknown_name_message('camera', unknown[0], CAMERAS)}")
    return rig
