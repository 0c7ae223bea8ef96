"""The shapes of what a robot's server sends, and the check that refuses anything else."""

import functools
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, StrictBool, ValidationError

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import CameraSpec
from rpent_nb.robots.remote.connection import RobotConnection

ReplyT = TypeVar("ReplyT", bound=BaseModel)


def finite_array(value: Any, shape: tuple[int, ...] | None = None) -> Floats:
    """Return a value as an array of finite numbers, of a shape, or else a vector of any length.

    Raises:
        ValueError: If it is not one.
    """
    try:
        array = np.asarray(value, np.float64)
    except TypeError:
        raise ValueError(f"it is a {type(value).__name__}, and not numbers") from None
    if array.shape != shape if shape else array.ndim != 1:
        raise ValueError(f"its shape is {array.shape}, and not {shape or '(n,)'}")
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinity")
    return array


Vector = Annotated[Any, PlainValidator(lambda value: finite_array(value))]
Position = Annotated[Any, PlainValidator(functools.partial(finite_array, shape=(3,)))]
Rotation = Annotated[Any, PlainValidator(functools.partial(finite_array, shape=(3, 3)))]


class ServerReply(BaseModel):
    """The base class of replies. A misspelt field is refused, and not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class MountReply(ServerReply):
    """One arm of a robot's `spec`, with the fields of `ArmSpec` that have the same names."""

    base_position: Position
    surface_z: float
    max_opening: Annotated[float, Field(gt=0)]
    base_yaw: float = 0.0


class SpecReply(ServerReply):
    """A robot's `spec`. Its actions have 7 numbers for each arm, unless it gives another size."""

    control_hz: Annotated[float, Field(gt=0)]
    cameras: dict[str, CameraSpec]
    arms: dict[str, MountReply] = Field(default_factory=dict)
    action_size: Annotated[int, Field(gt=0)] | None = None


class HandReply(ServerReply):
    """One arm's end effector, with the fields of `EndEffectorState` that have the same names."""

    position: Position
    rotation: Rotation
    opening: float


class StepReply(ServerReply):
    """What `step` returns. `hands` has an entry for each arm."""

    state: Vector
    solved: StrictBool | None = None
    hands: dict[str, HandReply] = Field(default_factory=dict)


class ResetReply(StepReply):
    """What `reset` returns."""

    instruction: str | None = None
    scene_key: str | None = None


class ImageReply(ServerReply):
    """What `capture` returns: upright images, and the fields of `PinholeCamera`."""

    colour: Any
    depth: Any = None
    position: Position
    rotation: Rotation
    focal: Annotated[float, Field(gt=0)]


def checked(connection: RobotConnection, kind: type[ReplyT], reply: Any, method: str) -> ReplyT:
    """Return a reply as a model.

    Raises:
        SimulatorError: If it does not fit. The server has then been ended.
    """
    try:
        return kind.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "answer"
        problem = first["msg"].removeprefix("Value error, ")
        raise connection.fail(f"sent a bad {field} from {method}: {problem}") from None
