"""The results of PyRUA-Lean's methods on RoboCasa, with its names for their fields."""

from dataclasses import dataclass

from rpent_nb.tools.robo_state import Vector


@dataclass(frozen=True)
class ArmMoveResult:
    """`reached` says whether the hand came near enough. `gripper_q0` is half the opening."""

    target_xyz: Vector
    final_eef_pos: Vector
    final_dist_m: float
    reached: bool
    steps_used: int
    max_steps: int
    gripper_q0: float
    terminated: bool | None


@dataclass(frozen=True)
class PitchResult:
    """For the angle that was reached, read `state().eef_tilt`."""

    target_pitch: float
    final_eef_pos: Vector
    steps_used: int
    terminated: bool | None


@dataclass(frozen=True)
class FingersResult:
    """The command, the steps for which it was given, and where the fingers stopped."""

    gripper: float
    steps: int
    gripper_qpos: tuple[float, float]
    gripper_opening: float
    terminated: bool | None


@dataclass(frozen=True)
class GraspResult:
    """Unless `ok`, `stage` is "approach", "descent" or "lift", and fell `final_dist_m` short.

    `ok` does not say that anything is held: `gripper_opening` does.
    """

    ok: bool
    stage: str | None
    final_eef_pos: Vector
    final_dist_m: float
    gripper_qpos: tuple[float, float]
    gripper_opening: float
    terminated: bool | None


@dataclass(frozen=True)
class NavigationResult:
    """`stuck` means that the robot ran into something. Back away, and go round."""

    target_xy: tuple[float, float]
    reached: bool
    stuck: bool
    final_dist_m: float
    moved_m: float
    steps_used: int
    max_steps: int
    start_xy: tuple[float, float]
    base_pos: Vector
    terminated: bool | None


@dataclass(frozen=True)
class BaseMoveResult:
    """`base_moved` is the base's displacement along the world's axes."""

    base_moved: Vector
    base_pos: Vector
    steps: int
    terminated: bool | None


@dataclass(frozen=True)
class PixelPoint:
    """One pixel's world position, or else the `error` that says why it has none."""

    pixel: tuple[int, int]
    world_xyz: Vector | None
    error: str | None

    @property
    def valid(self) -> bool:
        """Whether it has a position."""
        return self.world_xyz is not None


@dataclass(frozen=True)
class BatchResult:
    """A point for each pixel, in order, and the median of those that are valid."""

    points: tuple[PixelPoint, ...]
    median_xyz: Vector | None
    valid_count: int
    total_count: int
    camera: str
    resolution: str
    step: int

    @property
    def xyz(self) -> tuple[Vector, ...]:
        """The positions of the valid points."""
        return tuple(point.world_xyz for point in self.points if point.world_xyz)


@dataclass(frozen=True)
class PointCluster:
    """Connected points: their median, their bounds, and the (row, col) of one of them."""

    center_xyz: Vector
    bbox_min: Vector
    bbox_max: Vector
    pixel_count: int
    sample_pixel: tuple[int, int]


@dataclass(frozen=True)
class HeightQueryResult:
    """Up to 20 clusters, the largest first, and how many pixels they have together."""

    clusters: tuple[PointCluster, ...]
    total_pixels: int
    camera: str
    resolution: str
