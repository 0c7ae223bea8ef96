"""A client's trial as an `Env`: the tools' offsets become the poses that the client takes."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import RgbdImage
from rpent_nb.env.interface import CameraSpec, EnvSpec, ResetInfo, StepResult
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.interface import ArmEnv, ArmSpec
from rpent_nb.robots.robodojo.observation import ARMS, Observation
from rpent_nb.robots.robodojo.rig import RigSpec, rotation_of
from rpent_nb.robots.robodojo.trial import ClientTrial, client_action

ARM_ACTION_SIZE = 7
"""An arm's part of an action: a translation (3), a rotation vector (3) and the grip."""
ARM_STATE_SIZE = 9
"""An arm's part of a state: its `ee_pose` (7), the fingers' gap in metres, and the grip."""

# The client's arms cover a whole offset in one step, and its steps are few. With these scales the
# tools command no more than what is left of the way, so they neither overshoot nor creep.
_TRANSLATION_SCALE_M = 0.032
_ROTATION_SCALE_RAD = 0.2
_MAX_STEP_M = 0.025
# An arm that is told to stay keeps its last target, unless it is further than this from it.
_BLOCKED_M = 0.005
_BLOCKED_RAD = 0.05
_FINGER_STEP = 0.2  # The share of the fingers' stroke in one step.
_FINGER_COAST_STEPS = 2  # The skills let go of the gripper this many steps before a wanted width.
_FINGERS_BLOCKED = 0.01  # A reading this far above the command shows fingers that are held apart.
_OPEN_READING = 0.95
# The tools' hand frame in an `ee_pose`, whose x axis is along the fingers. With it, a hand that
# tips down from its starting pose has the yaw of its base, as the tools expect.
_HAND_IN_LINK = np.array([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]])


class ClientArm:
    """One of the client's arms, as an `ArmInterface`. It remembers the targets that it was sent.

    Args:
        name: `left` or `right`.
        rig: The arm's geometry.
        first: The trial's first observation.

    Attributes:
        state: Its part of the latest state.
    """

    def __init__(self, name: str, rig: RigSpec, first: Observation) -> None:
        self._name, self._rig = name, rig
        self._part = slice(start := ARMS.index(name) * ARM_STATE_SIZE, start + ARM_STATE_SIZE)
        self.spec = ArmSpec(
            np.array(rig.left_base if name == "left" else rig.right_base),
            rig.surface_z,
            # A hair less, so that fingers count as open whatever the reading's rounding.
            rig.max_opening * 0.99,
            base_yaw=rig.base_yaw,
            translation_scale=_TRANSLATION_SCALE_M,
            rotation_scale=_ROTATION_SCALE_RAD,
        )
        self._fingers = self._fingers_goal = first.fingers[name]
        self._grip = -1.0 if self._fingers > _OPEN_READING else 0.0
        self.observe(first)
        hand = self.end_effector()
        self._position, self._rotation = hand.position, hand.rotation
        self._was_moving = self._was_turning = False

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        """Return the point between the finger pads, and the gripper's state."""
        own = self.state if state is None else state[self._part]
        link = rotation_of(own)
        position = own[:3] + self._rig.finger_offset * link[:, 0]
        return EndEffectorState(position, link @ _HAND_IN_LINK, float(own[7]), float(own[8]))

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        """Return this arm's part of an action, which is simply the three joined."""
        return np.concatenate([dpos, drot, [grip]])

    def command(self, action: Floats) -> tuple[Floats, float]:
        """Convert this arm's part of an action to its target `ee_pose` and gripper value."""
        hand = self.end_effector()
        dpos, drot, grip = action[:3].clip(-1, 1), action[3:6].clip(-1, 1), float(action[6])
        # Were "stay" taken for "go to where you are", a loaded arm would sink a little each step.
        is_blocked = math.dist(self._position, hand.position) > _BLOCKED_M
        if dpos.any() or (self._was_moving and is_blocked):
            offset = dpos * _TRANSLATION_SCALE_M
            self._position = hand.position + offset / max(math.hypot(*offset) / _MAX_STEP_M, 1)
        is_blocked = math.hypot(*rotation_vector(self._rotation @ hand.rotation.T)) > _BLOCKED_RAD
        if drot.any() or (self._was_turning and is_blocked):
            turn = Rotation.from_rotvec(drot * _ROTATION_SCALE_RAD)
            self._rotation = turn.as_matrix() @ hand.rotation
        self._was_moving, self._was_turning = bool(dpos.any()), bool(drot.any())
        link = self._rotation @ _HAND_IN_LINK.T
        quaternion = Rotation.from_matrix(link).as_quat()[[3, 0, 1, 2]]
        position = self._position - self._rig.finger_offset * link[:, 0]
        return np.concatenate([position, quaternion]), self._command_fingers(grip)

    def observe(self, observation: Observation) -> None:
        """Set `state` from an observation."""
        rig, reading = self._rig, observation.fingers[self._name]
        gap = reading * (rig.max_opening + rig.overtravel)
        if reading < self._fingers + _FINGERS_BLOCKED:
            gap -= rig.overtravel
        gap = min(max(gap, 0), rig.max_opening)
        self.state: Floats = np.append(observation.poses[self._name], [gap, self._grip])

    def _command_fingers(self, grip: float) -> float:
        if grip:
            self._fingers_goal = 0.0 if grip > 0 else 1.0
        elif self._grip:
            coast = math.copysign(_FINGER_COAST_STEPS * _FINGER_STEP, self._grip)
            self._fingers_goal = min(max(self._fingers - coast, 0.0), 1.0)
        self._grip = float(np.clip(grip, -1, 1))
        self._fingers += min(max(self._fingers_goal - self._fingers, -_FINGER_STEP), _FINGER_STEP)
        return self._fingers


class TrialEnv(ArmEnv):
    """The client's two arms and cameras, for the length of one trial. A step is one round trip.

    It can't restore or redraw a state. Its verdict is unknown until the client ends the trial.

    Args:
        trial: The trial.
        rig: The geometry.

    Attributes:
        grip_steps: The steps in which the fingers close firmly, for `move_arms`.
    """

    grip_steps = round(1 / _FINGER_STEP) + 1

    def __init__(self, trial: ClientTrial, rig: RigSpec) -> None:
        self._trial, self._rig = trial, rig
        self._arms = {name: ClientArm(name, rig, trial.first) for name in ARMS}
        cameras = {}
        for name, data in trial.first.cameras.items():
            height, width, _ = data.colour.shape
            has_depth = data.depth is not None and not rig.missing(name, data)
            cameras[name] = CameraSpec(width, height, has_depth)
        self.spec = EnvSpec(ARM_ACTION_SIZE * len(ARMS), trial.facts.control_hz, cameras, ARMS)

    def reset(self, seed: int) -> ResetInfo:
        """Return the trial's start. Only the client can reset the scene."""
        return ResetInfo(self._state(), solved=None)

    def step(self, action: Floats) -> StepResult:
        """Send the client one action for both arms, and wait for its next observation."""
        poses, fingers = {}, {}
        for name, part in zip(ARMS, action.reshape(len(ARMS), -1), strict=True):
            poses[name], fingers[name] = self._arms[name].command(part)
        observation = self._trial.act(client_action(poses, fingers))
        for arm in self._arms.values():
            arm.observe(observation)
        ending = self._trial.ending
        solved = ending.solved if ending else None
        return StepResult(self._state(), solved, is_last=ending is not None)

    def capture(self, camera: str) -> RgbdImage:
        """Return a camera's latest image. The first after a step may take a round trip."""
        return self._rig.image(camera, self._trial.look())

    def arm(self, name: str) -> ClientArm:
        return self._arms[name]

    def close(self) -> None:
        """Do nothing, because the connection belongs to the server."""

    def _state(self) -> Floats:
        return np.concatenate([arm.state for arm in self._arms.values()])
