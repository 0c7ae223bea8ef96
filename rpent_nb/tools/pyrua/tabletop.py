"""PyRUA-Lean's API for LIBERO. Any other arm on a fixed base gets it too."""

import math
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from rpent_nb.tools.pyrua.base import PyruaRobo, PyruaToolError, numbers, vector
from rpent_nb.tools.pyrua.tabletop_results import (
    ContactResult,
    GripperResult,
    MoveResult,
    PickResult,
    PixelResult,
    PoseResult,
    ReleaseResult,
    RotationResult,
    SegmentResult,
)
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo_state import RobotState, Vector

_TOOLS = (
    *("segment", "back_project", "move_to", "move_pose", "rotate_wrist", "rotate_pitch"),
    *("set_gripper", "release", "pi0_pick", "pi0_doubled"),
)


class TabletopRobo(PyruaRobo):
    """An arm with a two-finger gripper. Lengths are in metres, and angles in radians.

    - x runs from the robot's base toward the `agentview` camera, and so down its image. y is to the
      right in that image, and z is up. The `wrist` camera looks along the fingers.
    - `robo.OPEN` is -1 and `robo.CLOSE` is +1. A motion gives its `gripper` command throughout.
      `move_to` and `move_pose` open the fingers by default, so carry with `gripper=robo.CLOSE`.
    - A move heads for its target and avoids nothing. One that is blocked returns normally.
    - Take a box, can or bottle about 0.025 below its top, and a bowl or mug by its rim. Check
      `gripper_opening` after each move, because things slip out.
    """

    __slots__ = ()

    _RESOLUTION = "high"
    _CALIBRATED_RESOLUTION = "low"
    _LISTED = MappingProxyType(
        {
            **dict.fromkeys(("task", "done", "state")),
            **dict.fromkeys(("image", "show", "artifact"), "view_env_state"),
            **dict.fromkeys(("world_map", "region_center"), "back_project"),
            "camera_meta": "view_camera_meta",
            **{name: name for name in _TOOLS},
        }
    )
    _RESULT_TYPES = MappingProxyType({"state": [RobotState]})

    def segment(
        self,
        prompt: str | None = None,
        *,
        camera: str = "agentview",
        point: Sequence[int] | None = None,
        min_score: float = 0.2,
        step: int = -1,
    ) -> SegmentResult:
        """Find one object, by a few words on its look or by the (row, col) of a pixel on it.

        Give `prompt` or `point`. Pixels are those of the "high" image.
        """
        calls, step = self._locate(step)
        # Our `segment` works on the run's images, which an option may have made smaller.
        high = self._query("shape", camera=camera, resolution="high")
        scale = max(self._query("shape", camera=camera)) / max(high)
        if point is not None:
            row, col = map(int, numbers(point, "point", 2))
            if not (0 <= row < high[0] and 0 <= col < high[1]):
                problem = f"The point ({row}, {col}) is outside the image of {high[0]} x {high[1]}."
                raise PyruaToolError("segment", problem)
            point = [int(row * scale), int(col * scale)]
        result = self._use(
            "segment", prompt=prompt, point=point, camera=camera, step=calls, min_score=min_score
        )
        if not result.found:
            why = result.data.get("reason", "Nothing matches.")
            return SegmentResult(False, None, None, None, camera, step, None, why)
        top, left, bottom, right = (round(edge / scale) for edge in result.box)
        box = [left, top, right, bottom]
        return SegmentResult(True, result.world_xyz, result.score, box, camera, step, None, None)

    def back_project(
        self,
        row: int,
        col: int,
        *,
        camera: str = "agentview",
        resolution: str = "high",
        step: int = -1,
    ) -> PixelResult:
        """Give the world position of one pixel. One without depth raises `ToolError`.

        A pixel at an object's edge may show what lies far behind, so take the median of several.
        """
        row, col, (calls, step) = int(row), int(col), self._locate(step)
        shape = self._query("shape", camera=camera, resolution=resolution)
        result = self._use(
            "back_project", row=row, col=col, camera=camera, resolution=resolution, step=calls
        )
        return PixelResult(result.world_xyz, (row, col), camera, resolution, step, tuple(shape))

    def move_to(
        self,
        xyz: Sequence[float],
        gripper: float = -1.0,
        *,
        tol: float = 0.012,
        step_clip: float = 0.025,
        max_steps: int = 80,
        target_yaw: float | None = None,
        yaw_step_clip: float = 0.1,
        action_scale: float = 0.05,
    ) -> MoveResult:
        """Move the hand to a point, at most 0.3 away in x and y. Any further raises `ValueError`.

        It keeps its orientation unless `target_yaw` is given. `step_clip` sets speed and force:
        0.012 is gentle.
        """
        target = self._near_target(xyz)
        result = self._use(
            "move_to",
            xyz=target,
            gripper=gripper,
            tol=tol,
            step_clip=step_clip,
            max_steps=int(max_steps),
            action_scale=action_scale,
            target_yaw=target_yaw,
            yaw_step_clip=None if target_yaw is None else yaw_step_clip,
            per_axis=True,
        )
        return MoveResult(
            target_xyz=target, max_steps=int(max_steps), **_arrival(result, tol), **_flags(result)
        )

    def move_pose(
        self,
        xyz: Sequence[float],
        *,
        target_pitch: float | None = None,
        target_yaw: float | None = None,
        gripper: float = -1.0,
        step_clip: float = 0.02,
        pitch_step: float = 0.08,
        yaw_step: float = 0.08,
        tol: float = 0.012,
        ori_tol: float = 0.05,
        max_steps: int = 150,
        action_scale: float = 0.05,
    ) -> PoseResult:
        """Move and turn the hand at once, at most 0.3 in x and y. An angle left out stays."""
        result = self._use(
            "move_pose",
            xyz=self._near_target(xyz),
            target_pitch=target_pitch,
            target_yaw=target_yaw,
            gripper=gripper,
            step_clip=step_clip,
            pitch_step=pitch_step,
            yaw_step=yaw_step,
            tol=tol,
            ori_tol=ori_tol,
            max_steps=int(max_steps),
            action_scale=action_scale,
            per_axis=True,
        )
        return PoseResult(final_pitch=result.pitch, **_arrival(result, tol), **_flags(result))

    def rotate_wrist(
        self,
        *,
        target_yaw: float | None = None,
        delta_yaw: float | None = None,
        gripper: float = 1.0,
        max_steps: int = 40,
        tol: float = 0.02,
        step_clip: float = 0.1,
    ) -> RotationResult:
        """Turn the hand about z, in place, to one yaw or by one. It closes by default."""
        settings = {"gripper": gripper, "max_steps": int(max_steps), "step_clip": step_clip}
        return self._rotate("rotate_wrist", "yaw", target_yaw, delta_yaw, tol, **settings)

    def rotate_pitch(
        self,
        *,
        target_pitch: float | None = None,
        delta_pitch: float | None = None,
        gripper: float = 1.0,
        max_steps: int = 40,
        tol: float = 0.02,
        step_clip: float = 0.1,
    ) -> RotationResult:
        """Tilt the hand about x, in place, to one pitch or by one. It closes by default."""
        settings = {"gripper": gripper, "max_steps": int(max_steps), "step_clip": step_clip}
        return self._rotate("rotate_pitch", "pitch", target_pitch, delta_pitch, tol, **settings)

    def set_gripper(self, gripper: float, steps: int = 5) -> GripperResult:
        """Open or close the fingers while the hand holds still. A firm grasp takes 12 steps."""
        self._before_motion()
        result = self._use("set_gripper", gripper=gripper, steps=int(steps))
        return GripperResult(float(gripper), result.steps, **_flags(result))

    def release(self, max_steps: int = 20) -> ReleaseResult:
        """Open the fingers, and wait for what they held to land."""
        start = self._before_motion()["opening"]
        result = self._use("release", max_steps=int(max_steps), wait=True)
        widest = max([start, result.opening, *self._query("openings", count=result.steps)])
        return ReleaseResult(result.steps, start, widest, result.opening, **_flags(result))

    def pi0_pick(
        self,
        prompt: str,
        *,
        max_chunks: int = 24,
        lift_thresh: float = 0.05,
        gripper_closed_thresh: float = 0.06,
        gripper_open_thresh: float = 0.0,
        descent_thresh: float = 0.1,
    ) -> PickResult:
        """Let the learned policy grasp and lift, told such as "pick up the black bowl".

        Bring the hand above the object first. The policy stops once the hand has gone down by
        `descent_thresh` and up by `lift_thresh`, with an opening between the other two thresholds.
        """
        start = self._before_motion()
        thresholds = {
            "lift_thresh": lift_thresh,
            "gripper_closed_thresh": gripper_closed_thresh,
            "gripper_open_thresh": gripper_open_thresh,
            "descent_thresh": descent_thresh,
        }
        result = self._use("pi0_pick", prompt=prompt, max_chunks=int(max_chunks), **thresholds)
        openings = [start["opening"], result.opening, *self._query("openings", count=result.steps)]
        return PickResult(
            success=bool(result.picked or result.terminated),
            chunks_used=result.chunks_used,
            max_chunks=int(max_chunks),
            peak_lift_m=result.peak_lift_m,
            min_gripper_opening=min(openings),
            final_gripper_opening=result.opening,
            diagnostics={"start_eef_z": start["hand_xyz"][2], **thresholds},
            **_flags(result),
        )

    def pi0_doubled(self, prompt: str, *, max_chunks: int = 20) -> ContactResult:
        """Let the learned policy do something by touch, told such as "turn on the stove"."""
        self._before_motion()
        result = self._use("pi0_doubled", prompt=prompt, max_chunks=int(max_chunks))
        return ContactResult(
            result.terminated, result.chunks_used, int(max_chunks), **_flags(result)
        )

    def _near_target(self, xyz: Sequence[float]) -> Vector:
        target, start = vector(xyz), self._before_motion()["hand_xyz"]
        self._check_length(math.dist(target[:2], start[:2]), "The move in x and y")
        return target

    def _rotate(
        self,
        tool: str,
        angle: str,
        target: float | None,
        delta: float | None,
        tol: float,
        **settings: float,
    ) -> RotationResult:
        start = self._before_motion()[angle]
        given = {f"target_{angle}": target, f"delta_{angle}": delta}
        result = self._use(tool, **given, tol=tol, **settings)
        goal = round(start + float(delta or 0), 4) if target is None else float(target)
        final = result.data[angle]
        error = round(math.remainder(goal - final, math.tau), 4)
        reached = result.reached or abs(error) <= tol
        return RotationResult(start, goal, final, error, reached, result.steps, **_flags(result))


def _flags(result: ToolResult) -> dict[str, Any]:
    return {"terminated": result.terminated, "truncated": result.truncated}


def _arrival(result: ToolResult, tol: float) -> dict[str, Any]:
    return {
        "final_eef_pos": result.final_eef_pos,
        "final_dist_m": result.final_dist_m,
        "reached": result.reached or result.final_dist_m <= float(tol),
        "steps_used": result.steps,
    }
