"""The environment of RPent's RoboCasa server. A state ends with the mount's x, y, z and yaw."""

import math
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import printable
from rpent_nb.env.interface import ResetInfo, StepResult
from rpent_nb.env.robot import Task
from rpent_nb.errors import short_repr
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.robots.arm.omron import ACTION_SIZE, KITCHEN_CAMERAS, OmronArm, OmronDrive
from rpent_nb.robots.rpent_server.client import RefusedError, UnknownMethodError
from rpent_nb.robots.rpent_server.env import MAX_OPENING_M, MORE, ServerEnv, rotation_matrix
from rpent_nb.robots.rpent_server.episode import ROBOCASA

# Only RPent's own robosuite has a real `navview`.
_CAMERAS = KITCHEN_CAMERAS | {"navview": "mobilebase0_navview"}
_COUNTER_HEIGHT_M = 0.92  # RoboCasa's usual one. The server does not tell it.
_TORSO_TRAVEL_M = 0.34
_SETTLING_STEPS = 10  # The fingers start half shut, and open in these.
_MAX_INSTRUCTION_CHARS = 2000


class RoboCasaServerEnv(ServerEnv):
    """RoboCasa on RPent's server, which draws a new kitchen and instruction at every reset.

    Args:
        task: The task. Its `episode_options` hold those of `EndpointOptions`, and the `split`.

    Attributes:
        drive: Builds the actions.
        lowest_mount_z: The height of the arm's mount at reset, when the torso is down.

    Raises:
        UsageError: If no such server answers, or it has another task or split.
    """

    drive: OmronDrive
    lowest_mount_z: float
    # RPent's agent resets twice, so this gives a new server's seed the kitchen that it has there.
    _resets = 2

    def __init__(self, task: Task) -> None:
        super().__init__(task, ROBOCASA, ACTION_SIZE, _CAMERAS)

    def arm(self, name: str) -> "RoboCasaServerArm":
        """Return the only arm."""
        return RoboCasaServerArm(self)

    def _read_state(self, observation: Any, grip: float) -> Floats:
        mount = self._client.field(observation, "robot0_base_pos", (3,))
        ahead = rotation_matrix(self._quaternion(observation, "robot0_base_quat"))[:, 0]
        heading = math.atan2(ahead[1], ahead[0])
        return np.concatenate([self._hand_state(observation, grip), mount, [heading]])

    def _begin(self) -> ResetInfo:
        _, _, self.lowest_mount_z, heading = self.state[MORE]
        self.drive = OmronDrive(heading)
        try:
            self._calibrate("navview")
        except RefusedError:
            self._cameras = KITCHEN_CAMERAS
        opening = self.drive.arm_action(heading, np.zeros(3), np.zeros(3), -1.0)
        verdicts = [self._step(opening).solved for _ in range(_SETTLING_STEPS)]
        return ResetInfo(
            self.state,
            solved=any(verdicts),
            settling_actions=np.tile(opening, (_SETTLING_STEPS, 1)),
            instruction=self._instruction(),
        )

    def _instruction(self) -> str:
        try:
            text = self._client.call("get_task_language")
        except UnknownMethodError:
            episode = self._client.call("get_ep_meta")
            text = episode.get("lang") if isinstance(episode, dict) else None
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _MAX_INSTRUCTION_CHARS:
            raise self._client.bad_answer(
                f"the instruction is {short_repr(text)}, not a text of up to "
                f"{_MAX_INSTRUCTION_CHARS:,} characters"
            )
        return printable(text.strip())

    def _step(self, action: Floats) -> StepResult:
        self._send_action(action, parts=4)
        return StepResult(self.state, self._flag(self._client.call("check_success"), "success"))

    def _render(self, camera: str, side: int, *, depth: bool) -> Any:
        try:
            return self._client.call("render_camera", camera, side, side, depth)
        except UnknownMethodError:
            return self._client.call("render_raw", camera, side, side, depth)


class RoboCasaServerArm(OmronArm):
    """The Panda on the server's base: an `ArmInterface`, a `MobileArm` and `HasTorso`."""

    torso_travel = _TORSO_TRAVEL_M

    def __init__(self, env: RoboCasaServerEnv) -> None:
        super().__init__(env.drive)
        self._env = env

    @property
    def spec(self) -> ArmSpec:
        return self.spec_at(self._mount(None)[:3].copy(), _COUNTER_HEIGHT_M, MAX_OPENING_M)

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._env.end_effector(state)

    def base_pose(self, state: Floats | None = None) -> Floats:
        return self._mount(state)[[0, 1, 3]]

    def torso_height(self, state: Floats | None = None) -> float:
        return float(self._mount(state)[2] - self._env.lowest_mount_z)

    def _mount(self, state: Floats | None) -> Floats:
        return (self._env.state if state is None else state)[MORE]
