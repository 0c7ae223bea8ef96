"""`Manipulator`: plans and makes the moves of one pointing call."""

import math
from collections.abc import Sequence

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.model import ArmModel, Chain, KnowsItsBody
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.kinematics import forward
from rpent_nb.robots.planning.motion_planner import METRES_PER_RADIAN, MotionPlanner, Path
from rpent_nb.robots.planning.poses import UP, angle_between, backed_off, unit
from rpent_nb.robots.planning.viewpoints import open_ray, plan_view
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.sight import Sight, hand_pose, is_holding
from rpent_nb.robots.tools.skills.primitives import MotionPrimitives
from rpent_nb.robots.tools.stall import contact_force, explain_stall, find_contacts

_GAIN = 1.5  # The commanded offset for each unit of error. With more, the arm overshoots.
_FULL_LEAD_M = 0.04  # How far ahead on a path the arm aims, where it has room.
_MIN_LEAD_M = 0.016
_AT_REST_M = 0.004
_STALL_STEPS = 6  # A move has stalled if it gains less than `_MIN_PROGRESS_M` in this many steps.
_MIN_PROGRESS_M = 0.0006
_MAX_STEPS = 400
_FINGER_RUN_ON_M = 0.028  # How far the gap may run on after the fingers' command stops.
_GAP_WINDOW_M = (-0.004, 0.0075)  # One pulse moves the fingers by about this window's width.
_FINGERS_STILL_M = 0.001
_BLOCKED_FINGER_STEPS = 8
_MAX_FINGER_STEPS = 25
_TOUCH_N = 6.0
_GRIPPING_PARTS = {"fingertips", "finger", "held object"}
_CLEAR_M = 0.002
_BRAKING_M = 0.0003  # How much slower, in metres a step, the wrist can go at each step.
_BRAKING_GAIN = 3.0
_CREEP_M = 0.0005
_WRIST_LEVER_M = 0.13
_TRAVEL_ATTEMPTS = 3
_RETRACED_POSES = 4
_EASING_STEPS = 20
_EASING_M = 0.018
_YIELD_M_PER_N = 0.0006
_PRESSING_STEPS = 8
_BIAS_GAIN = 0.3
_MAX_BIAS_M = 0.025
_TUG_LEAD_M = 0.03
_TUG_STEPS = 8
_UNSNAP_M = 0.02
_STRETCHED_RAD = 0.1
_OUT_OF_REACH_M = 0.025  # A way that is out of reach counts as overlapping something by this.
_BLOCKED_M = 0.025  # A move that ends further from its goal has failed.


class Manipulator:
    """The arm, as the pointing tools drive it.

    Any method that moves raises `CannotError` once the call has been cut short.

    Attributes:
        arm: The arm's sensors and controller.
        model: Its kinematics and shapes.
        sight: What its cameras have seen.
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
        self._viewpoints: list[Floats] = []  # What a held object hid there, it would hide again.
        self._gap_before = self.gap
        self._frames: Floats | None = None  # The joints' poses before the latest step.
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
    def is_stretched(self) -> bool:
        """Whether the elbow is nearly as straight as plans allow, or straighter."""
        chain, elbow = self.model.chain, self.model.elbow
        if chain is None or elbow is None:
            return False
        return bool(abs(self._joints()[elbow]) < min(abs(chain.limits[elbow])) + _STRETCHED_RAD)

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

    def step_toward(self, offset: Floats, rotation: Floats) -> None:
        """Take one step with the controller's goal at an offset, and in an orientation.

        Args:
            offset: From the end effector's position, in world metres. It sets the speed in free
                space, and the force against something.
            rotation: The orientation to turn toward. Shape (3, 3).
        """
        spec = self.arm.spec
        turn = _GAIN * rotation_vector(rotation @ self.end_effector.rotation.T)
        turn = _capped(turn, spec.rotation_scale)
        offset, turn = self._keeping_elbow_bent(_capped(offset, spec.translation_scale), turn)
        dpos = _capped(offset, spec.translation_scale) / spec.translation_scale
        drot = _capped(turn, spec.rotation_scale) / spec.rotation_scale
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
        direction = (path.poses[last] - path.poses[0])[:3, 3]
        index, bias = min(1, last), np.zeros(3)
        poses: list[Floats] = []
        remaining: list[float] = []
        for step in range(_MAX_STEPS):
            poses.append(pose := self.pose)
            while index < last and _separation(pose, path.poses[index + 1]) < leads[index] + 0.006:
                index += 1
            remaining.append(
                distances[last] - distances[index] + _separation(pose, path.poses[index])
            )
            if remaining[-1] < tol or _has_stalled(poses, remaining):
                break
            if until_contact and step > 1 and self.resistance(direction) > _TOUCH_N:
                break
            aim = path.poses[index]
            if gap is not None:
                self._primitives.grip = self._finger_command(gap)
            offset = _GAIN * (aim - pose)[:3, 3]
            # Friction in the joints holds the arm just short of its goal, unless it aims further.
            is_creeping = step > 2 and _separation(pose, poses[-3]) < _AT_REST_M
            if is_creeping and self.resistance(offset) < _TOUCH_N / 2:
                if index == last:
                    bias = _capped(bias + _BIAS_GAIN * offset, _MAX_BIAS_M)
                elif _separation(pose, aim) < _FULL_LEAD_M:  # A pose on the way may be skipped.
                    index += 1
            self.step_toward(offset + bias, aim[:3, :3])
        if gap is not None:
            self.set_gap(gap)
        return remaining[-1]

    def travel(self, path: Path, tol: float = 0.008, *, gap: float | None = None) -> None:
        """Follow a path that should be free. After a stall, back off and plan it again.

        Raises:
            CannotError: If the arm stalls on the way.
        """
        goal = path.poses[-1]
        for _ in range(_TRAVEL_ATTEMPTS):
            if self.follow(path, tol, gap=gap) < _BLOCKED_M:
                return
            problem = self.stall(goal)
            self.slide(_retraced(path, self.pose), tol=0.015)
            self.sight.observe()
            if (another := self.planner().path_to(goal)) is None:
                break
            path = another
        raise CannotError(f"The arm was stopped on its way. {problem}")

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

    def ease_in(self, goal: Floats) -> None:
        """Press gently toward a nearby pose, sliding off whatever is in the way."""
        for _ in range(_EASING_STEPS):
            offset, force = (goal - self.pose)[:3, 3], contact_force(self.arm)
            if math.hypot(*offset) < 0.005:
                return
            offset = (_GAIN * offset).clip(-_EASING_M, _EASING_M)
            if force is not None:
                offset += (_YIELD_M_PER_N * force).clip(-_EASING_M, _EASING_M) * [1, 1, 0.8]
            self.step_toward(offset, goal[:3, :3])

    def tug(self, height: float) -> float:
        """Rise by up to `height` metres, and return the most newtons that held the hand down."""
        start, force = self.pose, 0.0
        for _ in range(_TUG_STEPS):
            self.step_toward(
                (start - self.pose)[:3, 3] * [1, 1, 0] + _TUG_LEAD_M * UP, start[:3, :3]
            )
            force = max(force, self.resistance(UP))
            if self.pose[2, 3] - start[2, 3] > height:
                break
        return force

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

    def withdraw(
        self, goals: Sequence[Floats], tol: float = 0.015, beside: Floats | None = None
    ) -> float:
        """Move straight to the first of some poses whose way is clear, or else to the clearest.

        Args:
            goals: The poses.
            tol: How close counts as there, in metres.
            beside: The points of something to keep clear of that is not yet in the scene.

        Returns:
            The metres that remain.
        """
        planner = self.planner(
            None if beside is None else np.concatenate([self.sight.scene.points, beside])
        )

        def score(goal: Floats) -> float:
            path = planner.straight(planner.pose, goal)
            clearance = min(float(path.clearances[len(path.poses) // 3 :].min()), _CLEAR_M)
            return clearance - _OUT_OF_REACH_M * (not path.is_reachable)

        return self.slide(max(goals, key=score), tol)

    def wait(self, steps: int) -> None:
        """Hold still for some control steps."""
        pose = self.pose
        for _ in range(steps):
            self.step_toward((pose - self.pose)[:3, 3], pose[:3, :3])

    def set_gap(self, gap: float) -> None:
        """Open or close the fingers until the pads are `gap` metres apart, and hold them there."""
        pose, still = self.pose, 0
        for _ in range(_MAX_FINGER_STEPS):
            before = self._gap_before
            command = self._finger_command(gap)
            is_near = _GAP_WINDOW_M[0] < self.gap - min(gap, self.max_gap) < _GAP_WINDOW_M[1]
            still = still + 1 if abs(self.gap - before) < _FINGERS_STILL_M else 0
            is_due = self._primitives.grip == command or not command
            self._primitives.grip = command
            if (is_near and is_due and still) or still > _BLOCKED_FINGER_STEPS:
                break
            self.step_toward((pose - self.pose)[:3, 3], pose[:3, :3])
        if 0 < gap < self.max_gap - 0.003:
            self._primitives.grip = 0.0

    def squeeze(self, press: float = 0.0) -> None:
        """Close the fingers until they stop, at first while aiming `press` metres further in."""
        if press:
            aim, self._primitives.grip = backed_off(self.pose, -press), 1.0
            for _ in range(_PRESSING_STEPS):
                self.step_toward((aim - self.pose)[:3, 3], aim[:3, :3])
        self._primitives.squeeze()

    def finish_closing(self) -> None:
        """Wait for fingers that may still be closing on nothing, which would seem to hold something."""
        if self.is_holding and self.sight.held is None:
            self.squeeze()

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
        if (
            path := plan_view(self.planner(), ray, place, directions, distance, self._viewpoints)
        ) is None:
            return None
        self.follow(path, tol=0.02)
        self._viewpoints = [path.poses[-1]] if self.is_holding else []
        self.sight.observe()
        return self.sight.view(camera)

    def _keeping_elbow_bent(self, offset: Floats, turn: Floats) -> tuple[Floats, Floats]:
        """Return a command that won't straighten the elbow, in place of one that might.

        A nearly straight arm is heavy along its length, so it must slow down well before the end
        of its reach.

        Args:
            offset: The commanded translation, in metres.
            turn: The commanded rotation vector, which moves the wrist too.
        """
        chain, elbow = self.model.chain, self.model.elbow
        if chain is None or elbow is None:
            return offset, turn
        joints = self._joints()
        stretched = joints.copy()
        stretched[elbow] = min(chain.limits[elbow], key=abs)
        now, furthest = (forward(chain, at) for at in (joints, stretched))
        before = now if self._frames is None else self._frames
        self._frames = now
        reach, max_reach, reach_before = (
            math.dist(at[1, :3, 3], at[elbow + 2, :3, 3]) for at in (now, furthest, before)
        )
        outward = (now[elbow + 2] - now[1])[:3, 3] / reach
        if _has_snapped_through(now, furthest, chain, elbow):
            return _UNSNAP_M * outward, np.zeros(3)
        allowed_speed = math.sqrt(2 * _BRAKING_M * max(max_reach - reach, 0)) + _CREEP_M
        if (excess := (reach - reach_before) / allowed_speed - 1) > 0:
            share = min(2 * excess, 1)
            moved = (now - before)[-1, :3, 3]
            turned = rotation_vector(now[-1, :3, :3] @ before[-1, :3, :3].T)
            offset = (1 - share) * offset - share * _BRAKING_GAIN * moved
            turn = (1 - share) * turn - share * _BRAKING_GAIN * turned
        wrist_offset = offset + np.cross(turn, (now[elbow + 2] - now[-1])[:3, 3])
        beyond = wrist_offset @ outward - 2 * _GAIN * (max_reach - reach)
        return offset - max(beyond, 0) * outward, turn

    def _joints(self) -> Floats:
        return self.arm.joint_positions() if isinstance(self.arm, KnowsItsBody) else np.empty(0)

    def _finger_command(self, gap: float) -> float:
        """Return the gripper command that brings the pads toward `gap`, and 0 once they are near.

        The fingers lag behind their command, so the last part of the way is made in pulses.
        """
        excess, speed = self.gap - gap, abs(self.gap - self._gap_before)
        self._gap_before = self.gap
        if gap <= 0 or gap >= self.max_gap - 0.003:
            return 1.0 if gap <= 0 else -1.0
        is_far = abs(excess) > _FINGER_RUN_ON_M
        is_off = not _GAP_WINDOW_M[0] < excess < _GAP_WINDOW_M[1]
        return math.copysign(1, excess) if is_far or (is_off and speed < _FINGERS_STILL_M) else 0.0


def _has_snapped_through(now: Floats, bent: Floats, chain: Chain, elbow: int) -> bool:
    """Return whether an elbow is bent the other way than in `bent`. Both hold the joints' poses.

    Drawing the hand in would then only fold it further. Stretched, the arm falls back to its posture.
    """
    sides = []
    for frames in (now, bent):
        upper, fore = np.diff(frames[[1, elbow, elbow + 2], :3, 3], axis=0)
        sides.append(np.cross(upper, fore) @ frames[elbow, :3, :3] @ chain.axes[elbow])
    return bool(sides[0] * sides[1] < 0)


def _separation(first: Floats, second: Floats) -> float:
    """Return how far apart two poses are: at the fingers, at the wrist, or in angle as metres."""
    apart = first[:3] - second[:3]
    at_wrist = math.hypot(*(apart[:, 3] - _WRIST_LEVER_M * apart[:, 2]))
    return max(math.hypot(*apart[:, 3]), at_wrist, METRES_PER_RADIAN * angle_between(first, second))


def _has_stalled(poses: list[Floats], remaining: list[float]) -> bool:
    """Return whether a move gains nothing: for a while if at rest, or for long if still swinging."""

    def gains_nothing(steps: int) -> bool:
        return len(remaining) > steps and remaining[-1] > remaining[-1 - steps] - _MIN_PROGRESS_M

    if not gains_nothing(_STALL_STEPS):
        return False
    is_at_rest = all(
        _separation(poses[-1], pose) < _AT_REST_M for pose in poses[-1 - _STALL_STEPS :: 2]
    )
    return is_at_rest or gains_nothing(4 * _STALL_STEPS)


def _retraced(path: Path, pose: Floats) -> Floats:
    """Return the pose of a path that is a little before where the arm is on it."""
    nearest = int(np.argmin([_separation(pose, on_path) for on_path in path.poses]))
    return np.asarray(path.poses[max(nearest - _RETRACED_POSES, 0)])


def _capped(vector: Floats, limit: float) -> Floats:
    """Return a vector, scaled down so that no component exceeds a limit."""
    return vector * min(limit / max(abs(vector).max(), 1e-12), 1)
