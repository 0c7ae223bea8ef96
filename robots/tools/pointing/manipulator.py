"""`Manipulator`: plans and makes the moves of one pointing call."""

import math
from collections.abc import Sequence

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.model import ArmModel, KnowsItsBody
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.kinematics import forward
from rpent_nb.robots.planning.motion_planner import METRES_PER_RADIAN, MotionPlanner, Path
from rpent_nb.robots.planning.poses import angle_between, unit
from rpent_nb.robots.planning.viewpoints import open_ray, plan_view
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.sight import Sight, hand_pose, is_holding
from rpent_nb.robots.tools.skills.primitives import MotionPrimitives
from rpent_nb.robots.tools.stall import contact_force, explain_stall, find_contacts

_GAIN = 1.5  # The commanded offset for each unit of error. With more, the arm overshoots.
_FULL_LEAD_M = 0.04  # How far ahead on a path the arm aims, where it has room.
_MIN_LEAD_M = 0.016
_STALL_STEPS = 8  # A move has stalled if it gains less than `_MIN_PROGRESS_M` in this many steps.
_MIN_PROGRESS_M = 0.0006
_MAX_STEPS = 400
_FINGER_SPEED_M = 0.006  # How far the gap between the fingers runs on after their command stops.
_TOUCH_N = 6.0
_GRIPPING_PARTS = {"fingertips", "finger", "held object"}
_CLEAR_M = 0.002
_BRAKING_STEPS = 2.5  # The arm runs on for about this many steps' travel.
_BLOCKED_M = 0.025  # A move that ends further from its goal has failed.


class Manipulator:
    """The arm, as the pointing tools drive it.

    Any method that moves raises `CannotError` once the call has been cut short.

    Attributes:
        arm: The arm's sensors and controller.
        model: Its kinematics and shapes.
        sight: What its cameras have seen.
    """

    def __init__(self, tools: CameraToolBase) -> None:
        self._context = tools.context
        self.arm = tools.selected_arm
        if isinstance(self.arm, KnowsItsBody):
            self.model = self.arm.model
        else:
            self.model = ArmModel.floating_gripper(self.arm.spec.max_opening)
        self.sight = Sight(tools, self.model)
        self._reach = 0.0  # From the shoulder to the wrist, at the latest step.
        self._primitives = MotionPrimitives(self._context, self.arm)

    @property
    def steps(self) -> int:
        """The control steps taken in this call."""
        return self._primitives.steps

    @property
    def end_effector(self) -> EndEffectorState:
        """The end effector's present state."""
        return self.arm.end_effector()

    @property
    def pose(self) -> Floats:
        """The end effector's present pose. Shape (4, 4)."""
        return hand_pose(self.end_effector)

    @property
    def is_holding(self) -> bool:
        """Whether the fingers are closed on something."""
        return is_holding(self.end_effector)

    @property
    def gap(self) -> float:
        """The distance between the pads, in metres."""
        return self.end_effector.opening + self.model.gap_when_shut

    @property
    def max_gap(self) -> float:
        """The distance between the pads when they are fully open, in metres."""
        return self.arm.spec.max_opening + self.model.gap_when_shut + 0.002

    def planner(self, points: Floats | None = None) -> MotionPlanner:
        """Return a planner for the arm as it is now, among `points`: by default, all that was seen."""
        held = self.sight.held if self.is_holding else None
        return MotionPlanner(
            self.model,
            self.arm.spec,
            self.pose,
            self._joints(),
            self.gap,
            Obstacles.of(
                self.sight.scene.points if points is None else points, self.arm.spec.surface_z
            ),
            held.hull if held else None,
        )

    def step_toward(self, offset: Floats, rotation: Floats, grip: float | None = None) -> None:
        """Take one step with the controller's goal at an offset, and in an orientation.

        Args:
            offset: From the end effector's position, in world metres. It sets the speed in free
                space, and the force against something.
            rotation: The orientation to turn toward. Shape (3, 3).
            grip: A gripper command to send in place of the standing one.
        """
        spec = self.arm.spec
        turn = _GAIN * rotation_vector(rotation @ self.end_effector.rotation.T)
        turn = _capped(turn, spec.rotation_scale)
        offset = self._within_reach(_capped(offset, spec.translation_scale), turn)
        dpos = _capped(offset, spec.translation_scale) / spec.translation_scale
        drot = turn / spec.rotation_scale
        episode = self._context.episode
        if episode.steps >= self._context.options.max_episode_steps:
            self._context.cut_short = "episode_steps"
        else:
            for _ in self._context.steps(1):
                command = self._primitives.grip if grip is None else grip
                self._context.step(self.arm.action(dpos, drot, command))
        if self._context.cut_short:
            raise CannotError

    def follow(
        self,
        path: Path,
        tol: float,
        *,
        gap: float | None = None,
        lead: float = _FULL_LEAD_M,
        until_contact: bool = False,
    ) -> float:
        """Follow a path until its end or a stall, and return the metres that remain.

        Args:
            path: The poses.
            tol: How close to the last one counts as there, in metres.
            gap: Bring the pads to this distance on the way.
            lead: The most by which the arm aims ahead, which limits its speed and force.
            until_contact: Stop as soon as the arm feels something in its way.
        """
        distances, last = path.distances(), len(path.poses) - 1
        leads = (2 * path.clearances.min(axis=1)).clip(min(_MIN_LEAD_M, lead), lead)
        index, remaining = 0, [math.inf] * _STALL_STEPS
        for _ in range(_MAX_STEPS):
            pose = self.pose
            while index < last and _separation(pose, path.poses[index + 1]) < leads[index] + 0.006:
                index += 1
            if index == 0:
                index = min(1, last)
            remaining.append(
                distances[last] - distances[index] + _separation(pose, path.poses[index])
            )
            if (
                remaining[-1] < tol
                or remaining[-1] > remaining[-1 - _STALL_STEPS] - _MIN_PROGRESS_M
            ):
                break
            if (
                until_contact
                and len(remaining) > _STALL_STEPS + 2
                and self.resistance((path.poses[last] - path.poses[0])[:3, 3]) > _TOUCH_N
            ):
                break
            aim = path.poses[index]
            self.step_toward(_GAIN * (aim - pose)[:3, 3], aim[:3, :3], self._finger_command(gap))
        if gap is not None:
            self.set_gap(gap)
        return remaining[-1]

    def travel(self, path: Path, tol: float = 0.008, *, gap: float | None = None) -> None:
        """Follow a path that should be free.

        Raises:
            CannotError: If the arm stalls on the way.
        """
        if self.follow(path, tol, gap=gap) > _BLOCKED_M:
            raise CannotError(f"The arm was stopped on its way. {self.stall(path.poses[-1])}")

    def slide(
        self, goal: Floats, tol: float, lead: float = 0.025, *, until_contact: bool = False
    ) -> float:
        """Move straight to a pose, avoiding nothing, and return the metres that remain."""
        free = self.planner(np.empty((0, 3))).straight(self.pose, goal)
        return self.follow(
            free._replace(clearances=np.ones((len(free.poses), 1))),
            tol,
            lead=lead,
            until_contact=until_contact,
        )

    def stall(self, goal: Floats) -> str:
        """Say why the arm has stopped short of a pose."""
        return explain_stall(self.arm, (goal - self.pose)[:3, 3])

    def resistance(self, direction: Floats) -> float:
        """Return the newtons with which something opposes a move, or 0 if the arm can't feel."""
        force = contact_force(self.arm)
        return 0.0 if force is None else float(-force @ unit(direction))

    def is_free_to(self, goal: Floats) -> bool:
        """Return whether a nearby pose is in reach, and nothing but the fingers feels a contact."""
        planner = self.planner(np.empty((0, 3)))
        parts = {contact.part for contact in find_contacts(self.arm)}
        return planner.straight(self.pose, goal).is_reachable and parts <= _GRIPPING_PARTS

    def withdraw(self, goals: Sequence[Floats], tol: float = 0.015) -> float:
        """Move straight to the first of some poses whose way is clear, or else to the clearest.

        Returns:
            The metres that remain.
        """
        planner = self.planner()

        def score(goal: Floats) -> float:
            path = planner.straight(planner.pose, goal)
            clearance = min(float(path.clearances[len(path.poses) // 3 :].min()), _CLEAR_M)
            return clearance - 0.01 * (not path.is_reachable)

        return self.slide(max(goals, key=score), tol)

    def wait(self, steps: int) -> None:
        """Hold still for some control steps."""
        pose = self.pose
        for _ in range(steps):
            self.step_toward((pose - self.pose)[:3, 3], pose[:3, :3])

    def set_gap(self, gap: float) -> None:
        """Open or close the fingers until the pads are `gap` metres apart, and hold them there."""
        self._primitives.set_opening(gap - self.model.gap_when_shut if gap > 0 else 0)

    def squeeze(self) -> None:
        """Close the fingers until they stop."""
        self._primitives.squeeze()

    def look(
        self, place: Floats, directions: Sequence[Floats], distance: float
    ) -> CameraView | None:
        """Bring the wrist camera to a view of a place, and add what all cameras see to the scene.

        Args:
            place: What to look at. Shape (3,).
            directions: The unit directions in which the fingers may point, the best first.
            distance: From the camera to the place, in metres.

        Returns:
            The wrist camera's view. None if the arm has no such camera, or can reach no view.
        """
        if (camera := self.sight.wrist_camera) is None:
            return None
        ray = open_ray(self.sight.view(camera), self.pose)
        if (path := plan_view(self.planner(), ray, place, directions, distance)) is None:
            return None
        self.follow(path, tol=0.02)
        self.sight.observe()
        return self.sight.view(camera)

    def _within_reach(self, offset: Floats, turn: Floats) -> Floats:
        """Return an offset without the part of it that would straighten the elbow.

        Args:
            offset: The commanded translation, in metres.
            turn: The commanded rotation vector, which moves the wrist too.
        """
        chain, elbow = self.model.chain, self.model.elbow
        if chain is None or elbow is None:
            return offset
        joints = self._joints()
        stretched = joints.copy()
        stretched[elbow] = min(chain.limits[elbow], key=abs)
        now, furthest = (forward(chain, at)[:, :3, 3] for at in (joints, stretched))
        reach, max_reach = (math.dist(at[1], at[elbow + 2]) for at in (now, furthest))
        speed, self._reach = reach - (self._reach or reach), reach
        outward = (now[elbow + 2] - now[1]) / reach
        wrist_offset = offset + np.cross(turn, now[elbow + 2] - now[-1])
        allowed = _GAIN * (max_reach - reach) - _BRAKING_STEPS * max(speed, 0)
        return np.asarray(offset - max(wrist_offset @ outward - allowed, 0) * outward)

    def _joints(self) -> Floats:
        return self.arm.joint_positions() if isinstance(self.arm, KnowsItsBody) else np.empty(0)

    def _finger_command(self, gap: float | None) -> float | None:
        """Return the gripper command that brings the pads toward `gap`, and then holds them."""
        if gap is None:
            return None
        if gap >= self.max_gap - 0.001:
            return -1.0
        excess = self.gap - gap
        return math.copysign(1, excess) if abs(excess) > 3 * _FINGER_SPEED_M else 0.0


def _separation(first: Floats, second: Floats) -> float:
    """Return the distance between two poses, or their angle as metres if that is more."""
    return max(
        math.dist(first[:3, 3], second[:3, 3]), METRES_PER_RADIAN * angle_between(first, second)
    )


def _capped(vector: Floats, limit: float) -> Floats:
    """Return a vector, scaled down so that no component exceeds a limit."""
    return vector * min(limit / max(abs(vector).max(), 1e-12), 1)
