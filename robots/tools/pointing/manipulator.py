"""`Manipulator`: plans and makes the moves of one pointing call."""

import math
from collections.abc import Sequence

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.model import ArmModel, KnowsItsBody
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.poses import UP, backed_off, level, unit
from rpent_nb.robots.planning.viewpoints import open_ray, plan_view
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.elbow_guard import ElbowGuard
from rpent_nb.robots.tools.pointing.fingers import Fingers
from rpent_nb.robots.tools.pointing.path_following import (
    FULL_LEAD_M,
    GAIN,
    PathFollower,
    capped,
    retraced,
)
from rpent_nb.robots.tools.pointing.sight import Sight, hand_pose, is_holding
from rpent_nb.robots.tools.skills.primitives import MotionPrimitives
from rpent_nb.robots.tools.stall import contact_force, explain_stall, find_contacts

CLOSED_ON_NOTHING = "The fingers closed on nothing."
"""The problem that every tool reports for a grasp that missed."""

_MAX_STEPS = 400  # For one path.
_TOUCH_N = 6.0  # A greater force against the motion is a contact.
_FREE_N = _TOUCH_N / 2  # Under this force, only friction in the joints holds the arm back.
_STARTING_STEPS = 2  # No contact is looked for in a move's first steps.
_GRIPPING_PARTS = {"fingertips", "finger", "held object"}  # These touch what is being worked.

_TRAVEL_ATTEMPTS = 3  # How many paths are tried to one goal.
_BLOCKED_M = 0.025  # A move that ends further from its goal has failed.
_RETREAT_TOL_M = 0.015  # How close counts as there, when the hand only moves away.
_VIEW_TOL_M = 0.02  # How close to a viewpoint counts as there.
_SLIDE_LEAD_M = 0.025  # How far ahead a straight move aims, by default.
_CLEAR_M = 0.002  # Ways to withdraw that have this clearance are all equally good.
_OUT_OF_REACH_M = 0.025  # A way that is out of reach counts as overlapping something by this.

_EASING_STEPS = 20  # How long `ease_in` presses at most.
_EASING_TOL_M = 0.005  # How close to its goal it stops.
_EASING_M = 0.018  # The limit of its push, and of its yielding, on each axis.
_YIELD_M_PER_N = 0.0006  # How far it gives way to a contact force.
_YIELD_SHARES = (1, 1, 0.8)  # For x, y and z. It yields less in height, to keep pressing down.

_TUG_LEAD_M = 0.03  # How far up a tug aims, which sets its force.
_TUG_STEPS = 8  # How long it lasts at most.


class Manipulator:
    """The arm, as the pointing tools drive it.

    Any method that moves raises `CannotError` once the call has been cut short.

    Attributes:
        arm: The arm's sensors and controller.
        model: Its kinematics and shapes.
        sight: What its cameras have seen.
        fingers: Its gripper.
        last_held: The end effector's position and the scene's points, when the fingers last held
            something.
    """

    def __init__(self, tools: CameraToolBase) -> None:
        self._context = tools.context
        self.arm = tools.selected_arm
        if isinstance(self.arm, KnowsItsBody):
            self.model = self.arm.model
        else:
            self.model = ArmModel.floating_gripper(self.arm.spec.max_opening)
        self.sight = Sight(tools, self.model)
        self.last_held = self.end_effector.position, np.empty((0, 3))
        # The latest viewpoint, if a held object was in view. What it hid, it would hide again.
        self._blocked_viewpoints: list[Floats] = []
        self._primitives = MotionPrimitives(self._context, self.arm)
        self.fingers = Fingers(self.arm, self.model, self._primitives, self._hold_at)
        self._elbow_guard: ElbowGuard | None = None
        if self.model.chain is not None and self.model.elbow is not None:
            self._elbow_guard = ElbowGuard(self.model.chain, self.model.elbow)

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
    def is_stretched(self) -> bool:
        """Whether the elbow is nearly as straight as plans allow, or straighter."""
        return self._elbow_guard is not None and self._elbow_guard.is_stretched(self._joints())

    def require_empty_fingers(self) -> None:
        """Raise `CannotError` if the fingers hold something."""
        if self.is_holding:
            raise CannotError("The fingers hold something. Put that down first.")

    def toward_base(self, position: Floats) -> Floats:
        """Return the level unit vector from a position toward the arm's base."""
        return level(self.arm.spec.base_position - position)

    def planner(self, points: Floats | None = None) -> MotionPlanner:
        """Return a planner for the arm as it is now, among `points`: by default, all seen."""
        held = self.sight.held if self.is_holding else None
        if points is None:
            points = self.sight.scene.points
        return MotionPlanner(
            self.model,
            self.arm.spec,
            self.pose,
            self._joints(),
            self.fingers.gap,
            Obstacles.of(points, self.arm.spec.ground_z),
            held.hull if held else None,
        )

    def free_space_planner(self) -> MotionPlanner:
        """Return a planner that knows of no obstacle but the table or floor."""
        return self.planner(np.empty((0, 3)))

    def step_toward(self, offset: Floats, rotation: Floats) -> None:
        """Take one step with the controller's goal at an offset, and in an orientation.

        Args:
            offset: From the end effector's position, in world metres. It sets the speed in free
                space, and the force against something.
            rotation: The orientation to turn toward. Shape (3, 3).
        """
        spec = self.arm.spec
        drot = GAIN * rotation_vector(rotation @ self.end_effector.rotation.T)
        drot = capped(drot, spec.rotation_scale)
        dpos = capped(offset, spec.translation_scale)
        if self._elbow_guard is not None:
            dpos, drot = self._elbow_guard.limit(self._joints(), dpos, drot)
        dpos = capped(dpos, spec.translation_scale) / spec.translation_scale
        drot = capped(drot, spec.rotation_scale) / spec.rotation_scale
        episode = self._context.episode
        if episode.steps >= self._context.options.max_episode_steps:
            self._context.cut_short = "episode_steps"
        else:
            for _ in self._context.steps(1):
                self._context.step(self.arm.action(dpos, drot, self._primitives.grip))
        if self._context.cut_short:
            raise CannotError
        if self.is_holding:
            self.last_held = self.end_effector.position, self.sight.scene.points

    def follow(
        self,
        path: Path,
        tol: float,
        *,
        gap: float | None = None,
        lead: float = FULL_LEAD_M,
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
        follower = PathFollower(path, lead)
        direction = (path.poses[-1] - path.poses[0])[:3, 3]
        for step in range(_MAX_STEPS):
            pose = self.pose
            follower.update(pose)
            if follower.remaining < tol or follower.has_stalled:
                break
            if until_contact and step >= _STARTING_STEPS and self.resistance(direction) > _TOUCH_N:
                break
            if gap is not None:
                self.fingers.steer_toward(gap)
            aim = follower.aim
            offset = GAIN * (aim - pose)[:3, 3]
            if follower.is_creeping and self.resistance(offset) < _FREE_N:
                follower.aim_further(offset)
            self.step_toward(offset + follower.bias, aim[:3, :3])
        if gap is not None:
            self.fingers.set_gap(gap)
        return follower.remaining

    def travel(self, path: Path, tol: float, *, gap: float | None = None) -> None:
        """Follow a path that should be free. After a stall, back off and plan it again.

        Raises:
            CannotError: If the arm stalls on the way.
        """
        goal = path.poses[-1]
        for _ in range(_TRAVEL_ATTEMPTS):
            if self.follow(path, tol, gap=gap) < _BLOCKED_M:
                return
            problem = self.explain_stall(goal)
            self.slide(retraced(path, self.pose), tol=_RETREAT_TOL_M)
            self.sight.observe()
            if (another := self.planner().path_to(goal)) is None:
                break
            path = another
        raise CannotError(f"The arm was stopped on its way. {problem}")

    def slide(
        self, goal: Floats, tol: float, lead: float = _SLIDE_LEAD_M, *, until_contact: bool = False
    ) -> float:
        """Move straight to a pose, avoiding nothing, and return the metres that remain."""
        path = self.free_space_planner().straight(self.pose, goal)
        # With ample clearance everywhere, the arm keeps the whole lead.
        path = path._replace(clearances=np.ones((len(path.poses), 1)))
        return self.follow(path, tol, lead=lead, until_contact=until_contact)

    def back_off(self, distance: float) -> None:
        """Move straight back along the fingers by `distance` metres, avoiding nothing."""
        self.slide(backed_off(self.pose, distance), tol=_RETREAT_TOL_M)

    def ease_in(self, goal: Floats) -> None:
        """Press gently toward a nearby pose, sliding off whatever is in the way."""
        for _ in range(_EASING_STEPS):
            offset, force = (goal - self.pose)[:3, 3], contact_force(self.arm)
            if math.hypot(*offset) < _EASING_TOL_M:
                return
            offset = (GAIN * offset).clip(-_EASING_M, _EASING_M)
            if force is not None:
                offset += (_YIELD_M_PER_N * force).clip(-_EASING_M, _EASING_M) * _YIELD_SHARES
            self.step_toward(offset, goal[:3, :3])

    def tug(self, height: float) -> float:
        """Rise by up to `height` metres, and return the most newtons that held the hand down."""
        start, force = self.pose, 0.0
        for _ in range(_TUG_STEPS):
            sideways = (start - self.pose)[:3, 3] * [1, 1, 0]
            self.step_toward(sideways + _TUG_LEAD_M * UP, start[:3, :3])
            force = max(force, self.resistance(UP))
            if self.pose[2, 3] - start[2, 3] > height:
                break
        return force

    def explain_stall(self, goal: Floats) -> str:
        """Say why the arm has stopped short of a pose."""
        return explain_stall(self.arm, (goal - self.pose)[:3, 3])

    def resistance(self, direction: Floats) -> float:
        """Return the newtons with which something opposes a move, or 0 if the arm can't feel."""
        force = contact_force(self.arm)
        return 0.0 if force is None else float(-force @ unit(direction))

    def is_free_to(self, goal: Floats) -> bool:
        """Return whether a nearby pose is in reach, and nothing but the fingers feels a contact."""
        planner = self.free_space_planner()
        parts = {contact.part for contact in find_contacts(self.arm)}
        return planner.straight(self.pose, goal).is_reachable and parts <= _GRIPPING_PARTS

    def obstruction(self, goal: Floats) -> str:
        """Say what keeps the arm from a nearby pose, or return empty text if `is_free_to` it."""
        return "" if self.is_free_to(goal) else self.explain_stall(goal)

    def withdraw(
        self, goals: Sequence[Floats], tol: float = _RETREAT_TOL_M, beside: Floats | None = None
    ) -> float:
        """Move straight to the first of some poses whose way is clear, or else to the clearest.

        Args:
            goals: The poses.
            tol: How close counts as there, in metres.
            beside: The points of something to keep clear of that is not yet in the scene.

        Returns:
            The metres that remain.
        """
        points = self.sight.scene.points
        if beside is not None:
            points = np.concatenate([points, beside])
        planner = self.planner(points)

        def score(goal: Floats) -> float:
            path = planner.straight(planner.pose, goal)
            # The first third is left out, because the hand starts close to what it leaves.
            clearance = min(float(path.clearances[len(path.poses) // 3 :].min()), _CLEAR_M)
            return clearance if path.is_reachable else clearance - _OUT_OF_REACH_M

        return self.slide(max(goals, key=score), tol)

    def wait(self, steps: int) -> None:
        """Hold still for some control steps."""
        pose = self.pose
        for _ in range(steps):
            self._hold_at(pose)

    def finish_closing(self) -> None:
        """Let fingers finish closing on nothing. Until they meet, they seem to hold something."""
        if self.is_holding and self.sight.held is None:
            self.fingers.squeeze()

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
        path = plan_view(self.planner(), ray, place, directions, distance, self._blocked_viewpoints)
        if path is None:
            return None
        self.follow(path, tol=_VIEW_TOL_M)
        self._blocked_viewpoints = [path.poses[-1]] if self.is_holding else []
        self.sight.observe()
        return self.sight.view(camera)

    def _hold_at(self, pose: Floats) -> None:
        """Take one step with the controller's goal at a pose."""
        self.step_toward((pose - self.pose)[:3, 3], pose[:3, :3])

    def _joints(self) -> Floats:
        """Return the joint positions, or an empty array if the arm does not give them."""
        return self.arm.joint_positions() if isinstance(self.arm, KnowsItsBody) else np.empty(0)
