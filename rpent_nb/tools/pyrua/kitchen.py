"""PyRUA-Lean's API for RoboCasa."""

import math
import statistics
from collections.abc import Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any

from rpent_nb.tools.pyrua.base import PyruaRobo, numbers, vector
from rpent_nb.tools.pyrua.kitchen_results import (
    ArmMoveResult,
    BaseMoveResult,
    BatchResult,
    FingersResult,
    GraspResult,
    HeightQueryResult,
    NavigationResult,
    PitchResult,
    PixelPoint,
    PointCluster,
)
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo_state import MobileRobotState, Vector, angles_of, rotated, state_from

_TOOLS = (
    *("back_project_batch", "query_world_map", "move_to", "move_delta", "set_gripper", "release"),
    *("scripted_grasp", "navigate_to", "move_base"),
)
_MAX_PIXELS = 50
_MAX_PITCH_RAD = 1.5
_EXTRA_LIFT_M = 0.05  # `scripted_grasp` ends this far above where it hovered.
_OFF_TARGET_M = 0.03  # A stage of it that ends further than this from its target was blocked.


class KitchenRobo(PyruaRobo):
    """An arm with a two-finger gripper, on a wheeled base. Lengths are metres, and angles radians.

    - Positions are in the kitchen's frame, which stays put when the base moves. z is up from the
      floor. Left and right in an instruction are the robot's own, as it starts.
    - `agentview` looks ahead from behind the left shoulder, `navview` shows the floor around the
      base, and `wrist` looks along the fingers. All three ride along, so look again after driving.
    - `robo.OPEN` is -1, `robo.CLOSE` is +1, and `robo.HOLD` ("hold") keeps the grip.
    - The arm works best 0.4 to 0.7 ahead of `base_pos`. The base reaches 0.55 behind that.
    - Arm and base go in straight lines and avoid nothing. A blocked motion returns normally.
    - A task is often not done until the hand is 0.25 away from what it moved.
    """

    __slots__ = ()

    _RESOLUTION = "low"
    _CALIBRATED_RESOLUTION = "low"
    _LISTED = MappingProxyType(
        {
            **dict.fromkeys(("task", "done", "state", "success_criteria")),
            **dict.fromkeys(("image", "depth", "show", "artifact"), "view_env_state"),
            **dict.fromkeys(("world_map", "floor_overlay"), "back_project"),
            "camera_meta": "view_camera_meta",
            **{name: name for name in _TOOLS},
            "rotate_pitch": "move_pose",
        }
    )
    _RESULT_TYPES = MappingProxyType(
        {
            "state": [MobileRobotState],
            "back_project_batch": [BatchResult, PixelPoint],
            "query_world_map": [HeightQueryResult, PointCluster],
        }
    )

    def world_map(
        self, camera: str = "agentview", *, resolution: str | None = None, step: int = -1
    ) -> Any:
        """Give every pixel's world x, y and z, as a float32 array. It is 0 without depth."""
        points = super().world_map(camera, resolution=resolution, step=step)
        points[points != points] = 0  # NaN alone differs from itself.
        return points

    def back_project_batch(
        self,
        pixels: Sequence[Any],
        *,
        step: int = -1,
        camera: str = "agentview",
        resolution: str = "low",
    ) -> BatchResult:
        """Give the world positions of up to 50 (row, col) pixels, and their median.

        They lie on the visible surface. A pixel at an object's edge may show what is far behind.
        """
        if len(pixels) == 2 and all(isinstance(value, Real) for value in pixels):
            pixels = [pixels]
        if not 1 <= len(pixels) <= _MAX_PIXELS:
            raise ValueError(f"pixels takes 1 to {_MAX_PIXELS} pairs, not {len(pixels)}.")
        pairs = [(int(row), int(col)) for row, col in (numbers(p, "A pixel", 2) for p in pixels)]
        calls, step = self._locate(step)
        depth = self._query("depth", camera=camera, resolution=resolution, step=calls)
        errors = {pixel: _pixel_error(depth, *pixel) for pixel in pairs}
        positions: dict[tuple[int, int], Vector] = {}
        if seen := [pixel for pixel, error in errors.items() if error is None]:
            result = self._use(
                "back_project_batch", pixels=seen, step=calls, camera=camera, resolution=resolution
            )
            positions = dict(zip(seen, map(vector, result.xyz), strict=True))
        points = tuple(PixelPoint(pixel, positions.get(pixel), errors[pixel]) for pixel in pairs)
        valid = [point.world_xyz for point in points if point.world_xyz]
        median = vector(map(statistics.median, zip(*valid, strict=True))) if valid else None
        return BatchResult(points, median, len(valid), len(points), camera, resolution, step)

    def query_world_map(
        self,
        z_min: float = 0.85,
        z_max: float = 0.95,
        *,
        x_range: Sequence[float] | None = None,
        y_range: Sequence[float] | None = None,
        camera: str = "agentview",
        resolution: str = "low",
        min_cluster_size: int = 10,
    ) -> HeightQueryResult:
        """List what a camera sees between two heights now. The robot is left out.

        Just above a counter, that is what stands on it. Around 0 in `navview`, it is free floor.
        """
        result = self._use(
            "query_world_map",
            z_min=z_min,
            z_max=z_max,
            x_range=x_range,
            y_range=y_range,
            camera=camera,
            resolution=resolution,
            min_cluster_size=int(min_cluster_size),
        )
        clusters = tuple(
            PointCluster(
                center_xyz=vector(found["center_xyz"]),
                bbox_min=vector(found["min_xyz"]),
                bbox_max=vector(found["max_xyz"]),
                pixel_count=found["pixel_count"],
                sample_pixel=tuple(found["pixel"]),
            )
            for found in result.clusters
        )
        total = sum(cluster.pixel_count for cluster in clusters)
        return HeightQueryResult(clusters, total, camera, resolution)

    def move_to(
        self,
        xyz: Sequence[float],
        gripper: float | str = "hold",
        *,
        step_clip: float = 0.02,
        max_steps: int = 200,
        tol: float = 0.012,
    ) -> ArmMoveResult:
        """Move the hand to a point at most 0.3 away. Any further raises `ValueError`.

        It keeps its orientation. `step_clip` sets speed and force: 0.012 is gentle.
        """
        target = vector(xyz)
        self._check_length(math.dist(target, self._before_motion()["hand_xyz"]), "The move")
        settings = {"gripper": gripper, "step_clip": step_clip, "max_steps": int(max_steps)}
        return _arm_move(self._use("move_to", xyz=target, tol=tol, **settings), target, max_steps)

    def move_delta(
        self,
        dxyz: Sequence[float],
        gripper: float | str = "hold",
        *,
        step_clip: float = 0.02,
        max_steps: int = 80,
    ) -> ArmMoveResult:
        """Move the hand by an offset along the world's axes, of at most 0.3."""
        offset, start = vector(dxyz, "dxyz"), self._before_motion()["hand_xyz"]
        self._check_length(math.hypot(*offset), "The move")
        target = vector(round(at + by, 4) for at, by in zip(start, offset, strict=True))
        settings = {"gripper": gripper, "step_clip": step_clip, "max_steps": int(max_steps)}
        return _arm_move(self._use("move_delta", dxyz=offset, **settings), target, max_steps)

    def rotate_pitch(
        self, target_pitch: float = 0.6, *, gripper: float = 1.0, n: int = 12
    ) -> PitchResult:
        """Tilt the hand in place, by up to 1.5 more, about the base's forward axis.

        It takes at most `n` steps, and closes the fingers by default.
        """
        (angle,) = numbers([target_pitch], "target_pitch", 1)
        reading = self._before_motion()
        ahead = math.cos(reading["base_heading"]), math.sin(reading["base_heading"]), 0
        turn = min(max(angle, -_MAX_PITCH_RAD), _MAX_PITCH_RAD)
        goal = angles_of(rotated(state_from(reading, "").eef_quat, ahead, turn))
        yaw, pitch, roll = (round(value, 4) for value in goal)
        result = self._use(
            "move_pose",
            xyz=reading["hand_xyz"],
            target_yaw=yaw,
            target_pitch=pitch,
            target_roll=roll,
            gripper=gripper,
            max_steps=int(n),
        )
        return PitchResult(angle, result.final_eef_pos, result.steps, result.terminated)

    def set_gripper(self, gripper: float = 1.0, steps: int = 10) -> FingersResult:
        """Close or open the fingers while the hand holds still."""
        self._before_motion()
        return _fingers(self._use("set_gripper", gripper=gripper, steps=int(steps)), gripper)

    def release(self, steps: int = 10) -> FingersResult:
        """Open the fingers, and wait for what they held to land."""
        self._before_motion()
        return _fingers(self._use("release", max_steps=int(steps), wait=True), self.OPEN)

    def scripted_grasp(
        self,
        xyz: Sequence[float],
        *,
        approach_z: float = 0.1,
        grasp_z_offset: float = 0.0,
        step_clip: float = 0.02,
    ) -> GraspResult:
        """Open, go to `approach_z` above a point, descend to `grasp_z_offset`, close, and lift.

        The first of those places must be within 0.3 of the hand, which keeps its orientation.
        """
        x, y, z = vector(xyz)
        hover, start = (x, y, z + approach_z), self._before_motion()["hand_xyz"]
        self._check_length(math.dist(hover, start), "The move to above the point")
        heights = {"approach_z": approach_z, "grasp_z_offset": grasp_z_offset}
        result = self._use("scripted_grasp", xyz=(x, y, z), step_clip=step_clip, **heights)
        at = result.final_eef_pos
        if result.gripper == "close":
            stage, goal = "lift", (x, y, hover[2] + _EXTRA_LIFT_M)
        elif math.dist(at[:2], (x, y)) <= _OFF_TARGET_M and at[2] <= hover[2] + _OFF_TARGET_M:
            stage, goal = "descent", (x, y, z + grasp_z_offset)
        else:
            stage, goal = "approach", hover
        short_m = round(math.dist(at, goal), 4)
        ok = stage == "lift" and short_m <= _OFF_TARGET_M
        return GraspResult(
            ok=ok,
            stage=None if ok else stage,
            final_eef_pos=at,
            final_dist_m=0.0 if ok else short_m,
            gripper_qpos=result.gripper_qpos,
            gripper_opening=result.opening,
            terminated=result.terminated,
        )

    def navigate_to(
        self,
        xy: Sequence[float],
        *,
        tol: float = 0.2,
        max_steps: int = 300,
        gripper: float | str = "hold",
    ) -> NavigationResult:
        """Face a point, and drive at it until it is `tol` away. To stand before a thing, give 0.6.

        40 steps cover about a metre.
        """
        x, y, *_ = numbers(xy, "xy", 2, 3)
        start_x, start_y, height = self._before_motion()["base_xyz"]
        result = self._use(
            "navigate_to", xy=(x, y), tol=tol, max_steps=int(max_steps), gripper=gripper
        )
        return NavigationResult(
            target_xy=(x, y),
            reached=result.reached,
            stuck=result.stuck,
            final_dist_m=result.final_dist_m,
            moved_m=result.moved_m,
            steps_used=result.steps,
            max_steps=int(max_steps),
            start_xy=(start_x, start_y),
            base_pos=vector([*result.base_xy, height]),
            terminated=result.terminated,
        )

    def move_base(
        self,
        forward: float = 0.0,
        lateral: float = 0.0,
        turn: float = 0.0,
        *,
        steps: int = 10,
        gripper: float | str = "hold",
    ) -> BaseMoveResult:
        """Drive ahead, to the left and anticlockwise, at shares of the top speed from -1 to 1.

        The top speed is about 0.035 m or 0.06 rad a step.
        """
        speeds = numbers((forward, lateral, turn), "move_base", 3)
        forward, lateral, turn = (min(max(speed, -1), 1) for speed in speeds)
        start = self._before_motion()["base_xyz"]
        shares = {"forward": forward, "lateral": lateral, "turn": turn}
        result = self._use("move_base", **shares, steps=int(steps), gripper=gripper)
        end = vector([*result.base_xy, start[2]])
        moved = vector(round(now - was, 4) for now, was in zip(end, start, strict=True))
        return BaseMoveResult(moved, end, result.steps, result.terminated)


def _pixel_error(depth: Any, row: int, col: int) -> str | None:
    rows, cols = depth.shape
    if not (0 <= row < rows and 0 <= col < cols):
        return f"It is outside the image of {rows} x {cols}."
    return None if math.isfinite(depth[row, col]) else "It shows only empty space."


def _arm_move(result: ToolResult, target: Vector, max_steps: int) -> ArmMoveResult:
    return ArmMoveResult(
        target_xyz=target,
        final_eef_pos=result.final_eef_pos,
        final_dist_m=result.final_dist_m,
        reached=result.reached,
        steps_used=result.steps,
        max_steps=int(max_steps),
        gripper_q0=result.gripper_q0,
        terminated=result.terminated,
    )


def _fingers(result: ToolResult, command: float) -> FingersResult:
    return FingersResult(
        float(command), result.steps, result.gripper_qpos, result.opening, result.terminated
    )
