"""Read and check what the client sends, in XPolicyLab's observation format v1.0."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.config.types import MAX_IMAGE_SIZE
from rpent_nb.errors import short_repr
from rpent_nb.robots.robodojo.codec import ClientError, read_array
from rpent_nb.robots.robodojo.deploy import VERSION

ARMS = ("left", "right")
CAMERAS = ("cam_head", "cam_left_wrist", "cam_right_wrist")
WRIST_OF = {"cam_left_wrist": "left", "cam_right_wrist": "right"}
"""The arm that carries each wrist camera."""
DEFAULT_SUITE = "robodojo"
DEFAULT_CONTROL_HZ = 25

_MAX_INSTRUCTION_CHARS = 4000
_MAX_SUITE_CHARS = 48
_MIN_IMAGE_SIDE = 8
_LARGEST = 1e6  # No number of a pose or a calibration comes near this.


@dataclass(frozen=True, eq=False)
class CameraData:
    """What the client sent for one camera.

    Attributes:
        colour: The RGB image, shape (height, width, 3).
        depth: Metres along the optical axis, with NaN where nothing is seen, or None.
        intrinsics: The (3, 3) camera matrix, or None.
        pose: The (4, 4) transform from the camera to the world, or None.
    """

    colour: Image
    depth: Floats | None
    intrinsics: Floats | None
    pose: Floats | None

    @classmethod
    def read(cls, data: Any, name: str) -> Self:
        """Read the entry `name` of an observation. Raises `ClientError` if it is malformed."""
        data = _map(data, name)
        colour = read_array(data.get("color"), f"{name}.color")
        sides_fit = all(_MIN_IMAGE_SIDE <= side <= MAX_IMAGE_SIZE for side in colour.shape[:2])
        if colour.shape[2:] not in ((3,), (4,)) or colour.dtype != np.uint8 or not sides_fit:
            raise ClientError(
                f"The client's {name}.color is {colour.dtype} of shape {colour.shape}. It must be "
                f"uint8 of shape (height, width, 3), with sides of {_MIN_IMAGE_SIDE}-"
                f"{MAX_IMAGE_SIZE}."
            )
        intrinsics = pose = None
        if data.get("intrinsic_matrix") is not None:
            intrinsics = _numbers(data, name, "intrinsic_matrix", (3, 3))
            if min(intrinsics[0, 0], intrinsics[1, 1]) <= 1:  # RoboDojo's stands for "unknown".
                intrinsics = None
        for key in ("extrinsic_matrix", "extrinsics_matrix"):  # RoboDojo's name, and XPolicyLab's.
            if data.get(key) is not None:
                pose = _numbers(data, name, key, (4, 4))
                axes = pose[:3, :3]
                if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01) or np.linalg.det(axes) < 0:
                    raise ClientError(f"The client's {name}.{key} does not hold a rotation.")
        return cls(colour[..., :3], _depth(data, name, colour.shape[:2]), intrinsics, pose)

    @property
    def contents(self) -> str:
        """Its size and its parts, in words. They must stay the same throughout a trial."""
        parts = (name for name, value in vars(self).items() if value is not None)
        return f"{self.colour.shape[1]} x {self.colour.shape[0]} {' + '.join(parts)}"


@dataclass(frozen=True, eq=False)
class Observation:
    """The arms' state at one moment, and perhaps the images.

    Attributes:
        poses: Each arm's last link: x, y and z in world metres, then a unit quaternion, w first.
        fingers: Each gripper's reading, from 0 (shut) to 1 (open).
        cameras: By name. It is empty if the adapter left the images out.
        env_index: Which of the client's simulators it is from.
    """

    poses: Mapping[str, Floats]
    fingers: Mapping[str, float]
    cameras: Mapping[str, CameraData]
    env_index: int | None

    @classmethod
    def read(cls, data: Any) -> Self:
        """Read a frame's `observation`. Raises `ClientError` if it is malformed."""
        data = _map(data, "observation")
        state, vision = _map(data.get("state"), "state"), _map(data.get("vision", {}), "vision")
        poses, fingers = {}, {}
        for arm in ARMS:
            pose = _numbers(state, "state", f"{arm}_ee_pose", (7,))
            if (length := np.linalg.norm(pose[3:])) < 0.5:
                raise ClientError(f"The client's state.{arm}_ee_pose has no unit quaternion.")
            poses[arm] = np.concatenate([pose[:3], pose[3:] / length])
            (reading,) = _numbers(state, "state", f"{arm}_ee_joint_state", (1,))
            fingers[arm] = float(np.clip(reading, 0, 1))
        cameras = {
            name: CameraData.read(vision[name], f"vision.{name}")
            for name in CAMERAS
            if name in vision
        }
        return cls(poses, fingers, cameras, _whole_number(data, "env_idx"))

    def require_like(self, first: Self, *, with_images: bool) -> None:
        """Raise `ClientError` unless it has the simulator and the cameras of a trial's first one.

        Args:
            first: That first observation.
            with_images: Whether it must have images.
        """
        if self.env_index != first.env_index:
            raise ClientError(
                "The client runs several simulators at once. Set eval_batch to false."
            )
        for name, camera in first.cameras.items() if with_images or self.cameras else ():
            now = self.cameras[name].contents if name in self.cameras else "nothing"
            if now != camera.contents:
                raise ClientError(f"The client's {name} gave {camera.contents}, and now {now}.")


@dataclass(frozen=True)
class TrialFacts:
    """What a trial's first request says about the whole trial.

    Attributes:
        instruction: What the robot is asked to do.
        suite: The task's name, made safe for a folder's name.
        layout: The number of the scene's layout, if the client gave it.
        step_limit: The most actions that the client takes, if it said so.
        control_hz: Actions in a second of the simulator's time.
        has_adapter: Whether the client runs our `deploy.py`.
    """

    instruction: str
    suite: str
    layout: int | None
    step_limit: int | None
    control_hz: int
    has_adapter: bool

    @classmethod
    def read(cls, data: Mapping[Any, Any], case: object) -> Self:
        """Read a frame's `observation` and `action_case_id`. Raises `ClientError` if malformed."""
        instruction = data.get("instruction", data.get("instructions"))
        if isinstance(instruction, list) and instruction:
            instruction = instruction[0]
        if not (isinstance(instruction, str) and instruction.strip()):
            raise ClientError("The client sent no instruction.")
        if len(instruction) > _MAX_INSTRUCTION_CHARS:
            raise ClientError(
                f"The client's instruction is over {_MAX_INSTRUCTION_CHARS} characters long."
            )
        about = _map(data.get("rpent", {}), "rpent")
        if about and about.get("version") != VERSION:
            raise ClientError(
                f"The client's adapter is version {short_repr(about.get('version'), 20)}, and not "
                f"{VERSION}. Write it again with rpent serve robodojo --write-adapter."
            )
        task = str(about.get("task") or case or "").removesuffix("_case")[:_MAX_SUITE_CHARS]
        extra = _map(data.get("additional_info") or {}, "additional_info")
        return cls(
            instruction=instruction.strip(),
            suite="_".join(re.findall(r"[a-z0-9]+", task.lower())) or DEFAULT_SUITE,
            layout=_whole_number(about, "layout"),
            step_limit=_whole_number(about, "step_limit") or None,
            control_hz=_whole_number(extra, "frequency") or DEFAULT_CONTROL_HZ,
            has_adapter=bool(about),
        )


def read_verdict(payload: Mapping[Any, Any]) -> bool | None:
    """Return the `success` of a `trial_end`, if any. Raises `ClientError` if it is no yes or no."""
    if payload.get("success") is None:
        return None
    value = read_array(payload["success"], "success")
    if value.size != 1 or value.item() not in (0, 1):
        raise ClientError(f"The client's success is {short_repr(value)}, not true or false.")
    return bool(value.item())


def _map(value: Any, name: str) -> Mapping[Any, Any]:
    if not isinstance(value, dict):
        raise ClientError(f"The client sent no map as its {name}.")
    return value


def _numbers(data: Mapping[Any, Any], parent: str, key: str, shape: tuple[int, ...]) -> Floats:
    name = f"{parent}.{key}"
    array = np.atleast_1d(read_array(data.get(key), name)).astype(np.float64)
    if array.shape != shape:
        raise ClientError(f"The client's {name} has the shape {array.shape}, and not {shape}.")
    if not (np.abs(array) < _LARGEST).all():
        raise ClientError(f"The client's {name} holds NaN or a huge number.")
    return array


def _whole_number(data: Mapping[Any, Any], key: str) -> int | None:
    if data.get(key) is None:
        return None
    value = read_array(data[key], key)
    if value.size != 1 or not 0 <= value.item() < 2**32:
        raise ClientError(f"The client's {key} is {short_repr(value)}, and must be a count.")
    return round(value.item())


def _depth(data: Mapping[Any, Any], name: str, shape: tuple[int, ...]) -> Floats | None:
    for key, unit_m in (("depth", 1.0), ("approximate_depth", 0.001)):
        if data.get(key) is None:
            continue
        depth = read_array(data[key], f"{name}.{key}")
        if depth.dtype == np.uint8:  # A picture of the depth, as XPolicyLab's debug client sends.
            continue
        if depth.shape not in (shape, (*shape, 1)):
            raise ClientError(
                f"The client's {name}.{key} has the shape {depth.shape}, and not {shape}."
            )
        metres = depth.reshape(shape).astype(np.float64) * unit_m
        return np.where(np.isfinite(metres) & (metres > 0), metres, np.nan)
    return None
