"""The results of PyRUA-Lean's methods on LIBERO, with its names for their fields."""

from dataclasses import dataclass
from typing import Any

from rpent_nb.tools.robo_state import Vector


@dataclass(frozen=True)
class MoveResult:
    """`reached` says whether `final_dist_m`, from the hand to the target, is within `tol`."""

    target_xyz: Vector
    final_eef_pos: Vector
    final_dist_m: float
    reached: bool
    steps_used: int
    max_steps: int
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class PoseResult:
    """`reached` speaks of the position alone."""

    final_eef_pos: Vector
    final_dist_m: float
    final_pitch: float
    reached: bool
    steps_used: int
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class RotationResult:
    """The angle before, as asked for, and after. `final_err` is the turn that remains."""

    start: float
    target: float
    final: float
    final_err: float
    reached: bool
    steps_used: int
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class GripperResult:
    """The command, and the steps for which it was given."""

    gripper: float
    steps: int
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class ReleaseResult:
    """The gap between the fingers before, at its widest, and after."""

    steps_used: int
    start_gripper_opening: float
    peak_gripper_opening: float
    final_gripper_opening: float
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class PickResult:
    """`success` means that the hand went down and came up closed, or that the task is solved.

    Fingers also close on nothing, so check `final_gripper_opening` and the wrist image.
    """

    success: bool
    chunks_used: int
    max_chunks: int
    peak_lift_m: float
    min_gripper_opening: float
    final_gripper_opening: float
    terminated: bool | None
    truncated: bool
    diagnostics: dict[str, Any]


@dataclass(frozen=True)
class ContactResult:
    """`success` equals `terminated`, so it says nothing about a part of a task."""

    success: bool | None
    chunks_used: int
    max_chunks: int
    terminated: bool | None
    truncated: bool


@dataclass(frozen=True)
class SegmentResult:
    """`world_xyz` is the median of the visible surface, and `box` is left, top, right and bottom.

    Unless `found` is true, they are None and `error` says why. `overlay_artifact` is always None.
    """

    found: bool
    world_xyz: Vector | None
    score: float | None
    box: list[int] | None
    camera: str
    step: int
    overlay_artifact: str | None
    error: str | None


@dataclass(frozen=True)
class PixelResult:
    """`world_xyz` lies on the surface that the pixel shows, and not at an object's centre."""

    world_xyz: Vector
    pixel: tuple[int, int]
    camera: str
    resolution: str
    step: int
    image_size: tuple[int, int]
