"""`RemoteEnv`: the `Env` of a robot that `server.py` serves."""

from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import PinholeCamera, RgbdImage
from rpent_nb.env.interface import Env, EnvSpec, ResetInfo, StepResult
from rpent_nb.errors import SetupError, SimulatorError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmEnv, ArmInterface, ArmSpec
from rpent_nb.robots.remote.connection import LOAD_TIMEOUT_S, RobotConnection
from rpent_nb.robots.remote.replies import ImageReply, ResetReply, SpecReply, StepReply, checked
from rpent_nb.robots.remote.server import PROTOCOL

_ARM_ACTION_SIZE = 7  # A translation, a rotation vector and a gripper command.
_HAND_SIZE = 14  # A position, a rotation matrix, the opening and the last gripper command.


def remote_env(connection: RobotConnection, /, **settings: Any) -> Env:
    """Have a server make its robot, and return that as an environment.

    It is `Restorable` if the robot has `restore`, and offers the arms that the robot's spec names.

    Args:
        connection: From `RobotConnection.start` or `attach`. The environment closes it.
        **settings: The keywords for the robot's class: JSON values and arrays.

    Raises:
        SetupError: If the robot can't be made.
    """
    try:
        loaded = connection.call("load", LOAD_TIMEOUT_S, **settings)
        if not isinstance(loaded, dict) or loaded.get("protocol") != PROTOCOL:
            raise connection.fail("is of another release. Copy this release's server.py to it")
        spec = checked(connection, SpecReply, loaded.get("spec"), "load")
        if not (spec.arms or spec.action_size):
            raise connection.fail("has a spec with neither arms nor an action_size")
    except SimulatorError as error:
        connection.close()
        raise SetupError(str(error)) from None
    if spec.arms:
        kind = _RestorableRemoteArms if loaded.get("can_restore") else _RemoteArms
        return kind(connection, spec)
    return (_RestorableRemoteEnv if loaded.get("can_restore") else RemoteEnv)(connection, spec)


class RemoteEnv:
    """A robot in another process. `Env` describes its methods.

    A state is the server's own, followed by each arm's end effector, so that reading an arm takes
    no round trip.
    """

    def __init__(self, connection: RobotConnection, spec: SpecReply) -> None:
        self.connection = connection
        self.mounts = spec.arms
        action_size = spec.action_size or _ARM_ACTION_SIZE * len(spec.arms)
        self.spec = EnvSpec(action_size, spec.control_hz, spec.cameras, tuple(spec.arms))
        self.state: Floats = np.empty(0)
        self._own_size = 0

    def reset(self, seed: int) -> ResetInfo:
        answer = self.connection.call("reset", LOAD_TIMEOUT_S, seed=seed)
        reply = checked(self.connection, ResetReply, answer, "reset")
        self._own_size = len(reply.state)
        self._keep(reply, grips=np.full(len(self.mounts), -1.0))
        return ResetInfo(
            self.state,
            solved=reply.solved,
            instruction=reply.instruction,
            scene_key=reply.scene_key,
        )

    def step(self, action: Floats) -> StepResult:
        answer = self.connection.call("step", action=np.asarray(action, np.float64))
        reply = checked(self.connection, StepReply, answer, "step")
        if (size := len(reply.state)) != self._own_size:
            raise self.connection.fail(f"sent a state of {size} numbers, not {self._own_size}")
        self._keep(reply, grips=action[_ARM_ACTION_SIZE - 1 :: _ARM_ACTION_SIZE])
        return StepResult(self.state, reply.solved)

    def capture(self, camera: str) -> RgbdImage:
        answer = self.connection.call("capture", camera=camera)
        reply = checked(self.connection, ImageReply, answer, "capture")
        spec = self.spec.cameras[camera]
        shape = spec.height, spec.width
        colour = self._image(reply.colour, (*shape, 3), f"colour image for {camera}")
        if colour.dtype != np.uint8:
            raise self.connection.fail(f"sent a colour image of {colour.dtype}, not uint8")
        depth = None
        if spec.has_depth:
            depth = self._image(reply.depth, shape, f"depth image for {camera}").astype(np.float64)
        calibration = PinholeCamera(
            reply.position, reply.rotation, reply.focal, spec.width, spec.height
        )
        return RgbdImage(colour, depth, calibration)

    def close(self) -> None:
        self.connection.close()

    def _image(self, image: Any, shape: tuple[int, ...], name: str) -> Any:
        if (sent := getattr(image, "shape", None)) != shape:
            raise self.connection.fail(f"sent a {name} of shape {sent}, not {shape}")
        return image

    def _keep(self, reply: StepReply, grips: Floats) -> None:
        if reply.hands.keys() != self.mounts.keys():
            sent, wanted = sorted(reply.hands), sorted(self.mounts)
            raise self.connection.fail(f"sent hands for {sent}, but its arms are {wanted}")
        hands = (
            [*hand.position, *hand.rotation.flat, hand.opening, grip]
            for hand, grip in zip(map(reply.hands.__getitem__, self.mounts), grips, strict=False)
        )
        self.state = np.concatenate([reply.state, *hands])


class _RemoteArm:
    """The `ArmInterface` of one arm of a `RemoteEnv`."""

    def __init__(self, env: RemoteEnv, name: str) -> None:
        self._env = env
        self._from_end = (len(env.mounts) - list(env.mounts).index(name)) * _HAND_SIZE
        self.spec = ArmSpec(**dict(env.mounts[name]))

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        hand = (self._env.state if state is None else state)[-self._from_end :]
        return EndEffectorState(
            hand[:3].copy(), hand[3:12].reshape(3, 3).copy(), float(hand[12]), float(hand[13])
        )

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])


class _RemoteArms(RemoteEnv, ArmEnv):
    def arm(self, name: str) -> ArmInterface:
        return _RemoteArm(self, name)


class _RestorableRemoteEnv(RemoteEnv):
    def restore(self, state: Floats) -> None:
        self.connection.call("restore", state=state[: self._own_size])
        self.state = state


class _RestorableRemoteArms(_RestorableRemoteEnv, _RemoteArms):
    pass
