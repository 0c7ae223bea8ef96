"""`ServerEnv`: what the environments of RPent's servers share.

A state holds only what the robot can measure: the end effector's position (3) and its quaternion as
xyzw (4), the finger joints (2), the last gripper command (1), and then what a subclass adds. The
objects' poses, which the servers send too, are never read.
"""

import abc
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import PinholeCamera, RgbdImage
from rpent_nb.env.interface import CameraSpec, EnvSpec, ResetInfo, StepResult
from rpent_nb.env.robot import Task
from rpent_nb.errors import SimulatorError, format_error
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmEnv
from rpent_nb.robots.rpent_server.claim import ServerClaim
from rpent_nb.robots.rpent_server.client import EnvServerClient
from rpent_nb.robots.rpent_server.episode import ServerKind

POSITION, QUATERNION, FINGERS, GRIP, MORE = slice(3), slice(3, 7), slice(7, 9), 9, slice(10, None)
"""Where a state holds each part."""

IMAGE_SIDE_PX = 512
"""The side of the images that are asked for after each call."""
MAX_OPENING_M = 0.078
"""The opening of the Panda's gripper, which both servers have."""

_CONTROL_HZ = 20
_GRIP_IN_ACTION = 6
_RESET_TIMEOUTS = 3  # A reset may build the scene anew.


class ServerEnv(ArmEnv):
    """An `Env` with one arm, on RPent's server. It can't restore or redraw a state.

    Making one only checks the server's task. After a failure, it refuses at once until the next
    reset, because nobody knows what the server did with that call.

    Args:
        task: The task. Its `episode_options` hold those of `EndpointOptions`.
        kind: The server that is expected.
        action_size: How many numbers an action has.
        cameras: The server's name for each camera, by ours.

    Attributes:
        state: The latest state.

    Raises:
        UsageError: If no such server answers, or it has another task.
    """

    state: Floats
    _resets = 1  # How many of the server's resets begin an episode.

    def __init__(
        self, task: Task, kind: ServerKind, action_size: int, cameras: Mapping[str, str]
    ) -> None:
        square = CameraSpec(IMAGE_SIDE_PX, IMAGE_SIDE_PX)
        self.spec = EnvSpec(action_size, _CONTROL_HZ, dict.fromkeys(cameras, square), ("arm",))
        self._client = EnvServerClient.of(task.episode_options)
        self._kind, self._cameras = kind, cameras
        self._wanted = {**task.episode_options, "suite": task.suite, "task": task.index}
        self._claim: ServerClaim | None = None
        self._failure: str | None = None
        kind.require(self._client, self._wanted)

    def check_episode(self, seed: int) -> None:
        """Raise `UsageError` unless the server is up, and has this task and seed."""
        self._kind.require(self._client, {**self._wanted, "seed": seed})

    def reset(self, seed: int) -> ResetInfo:
        """Reset the server's world.

        Raises:
            UsageError: If the server has another episode, or another process drives it.
            SimulatorError: If it fails.
        """
        client = self._client
        self.check_episode(seed)
        self._claim, self._failure = ServerClaim.take(client.url, client.label), None
        with self._in_use():
            for _ in range(self._resets):
                answer = client.call("reset", timeout_s=_RESET_TIMEOUTS * client.timeout_s)
            is_pair = isinstance(answer, list) and len(answer) == 2  # With an `info`, as in Gym.
            self.state = self._read_state(answer[0] if is_pair else answer, grip=-1.0)
            return self._begin()

    def step(self, action: Floats) -> StepResult:
        with self._in_use():
            return self._step(np.asarray(action, np.float64))

    def capture(self, camera: str) -> RgbdImage:
        with self._in_use():
            return self._capture(camera, self._calibrate(camera))

    def close(self) -> None:
        """Let others drive the server. It is the user's, and goes on running."""
        if self._claim:
            self._claim.release()

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        """Return the end effector in a state, by default the latest."""
        state = self.state if state is None else state
        left, right = state[FINGERS]
        rotation = rotation_matrix(state[QUATERNION])
        opening = max(float(left - right), 0.0)
        return EndEffectorState(state[POSITION].copy(), rotation, opening, float(state[GRIP]))

    @abc.abstractmethod
    def _read_state(self, observation: Any, grip: float) -> Floats:
        """Return the state for an observation from a reset or a step."""

    @abc.abstractmethod
    def _begin(self) -> ResetInfo:
        """Finish a reset, once `state` is the server's first."""

    @abc.abstractmethod
    def _step(self, action: Floats) -> StepResult:
        """Take a step, through `_send_action`."""

    @abc.abstractmethod
    def _render(self, camera: str, side: int, *, depth: bool) -> Any:
        """Return the server's image, or its image and depth. `camera` is the server's name."""

    def _metres(self, depth: Floats, calibration: Any) -> Floats:
        """Convert the server's depth image to metres."""
        return depth

    def _send_action(self, action: Floats, parts: int) -> list[Any]:
        """Take a step and update `state`. Return the answer, which begins with the observation."""
        answer = self._client.parts(self._client.call("step", action), parts, "a step's result")
        self.state = self._read_state(answer[0], float(action[_GRIP_IN_ACTION]))
        return answer

    def _hand_state(self, observation: Any, grip: float) -> Floats:
        """Return the part of a state that all servers share, from robosuite's observation."""
        return np.concatenate(
            [
                self._client.field(observation, "robot0_eef_pos", (3,)),
                self._quaternion(observation, "robot0_eef_quat"),
                self._client.field(observation, "robot0_gripper_qpos", (2,)),
                [grip],
            ]
        )

    def _quaternion(self, observation: Any, key: str) -> Floats:
        quaternion = self._client.field(observation, key, (4,))
        if not np.isclose(np.linalg.norm(quaternion), 1, atol=0.01):
            raise self._client.bad_answer(f"{key} is no unit quaternion")
        return quaternion

    def _flag(self, value: object, name: str) -> bool:
        return bool(self._client.numbers(value, (), name))

    def _calibrate(self, camera: str) -> Any:
        name = self._cameras[camera]
        return self._client.call("get_camera_meta", name, IMAGE_SIDE_PX, IMAGE_SIDE_PX)

    def _capture(self, camera: str, calibration: Any) -> RgbdImage:
        client, side = self._client, IMAGE_SIDE_PX
        pose = client.field(calibration, "extrinsic_cam2world", (4, 4))
        key = "intrinsic_K" if "intrinsic_K" in calibration else "intrinsic"
        if (focal := float(client.field(calibration, key, (3, 3))[0, 0])) <= 0:
            raise client.bad_answer(f"the focal length of {camera} is {focal:g}")
        answer = self._render(self._cameras[camera], side, depth=True)
        colour, depth = client.parts(answer, 2, f"the picture of {camera}")
        depth = client.numbers(depth, (side, side), f"the depth of {camera}")
        metres = self._metres(depth, calibration)[::-1]
        far_m = client.field(calibration, "depth_far", ())
        return RgbdImage(
            self._upright(colour, camera, side),
            np.where((metres > 0) & (metres < 0.999 * far_m), metres, np.nan),
            PinholeCamera(pose[:3, 3], pose[:3, :3], focal, side),
        )

    def _upright(self, colour: object, camera: str, side: int) -> Image:
        """Check a colour image, which comes bottom row first, and turn it over."""
        pixels = self._client.numbers(colour, (side, side, 3), f"the image of {camera}")
        return pixels[::-1].astype(np.uint8)

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        """Refuse a server that has failed or been taken over, and remember a new failure."""
        if self._failure:
            raise SimulatorError(self._failure)
        if not (self._claim and self._claim.is_held):
            raise SimulatorError(f"{self._client.label} has been reset by a newer session.")
        try:
            yield
        except SimulatorError as error:
            self._failure = f"{format_error(error)} This episode can't go on: reset for a new one."
            raise SimulatorError(self._failure) from None


def rotation_matrix(quaternion: Floats) -> Floats:
    """Convert a quaternion, as xyzw, to a (3, 3) matrix."""
    from scipy.spatial.transform import Rotation  # It would slow down every session's start.

    return Rotation.from_quat(quaternion).as_matrix()
