"""Get actions from a vision-language-action policy: RPent's service, or a Python function."""

import math
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.redaction import redact
from rpent_nb.config import preflight
from rpent_nb.config.options import Options
from rpent_nb.config.types import function_name
from rpent_nb.errors import ToolError, format_error, short_repr
from rpent_nb.robots.arm.end_effector import rotation_vector
from rpent_nb.robots.arm.interface import ArmInterface, VlaSensors
from rpent_nb.robots.perception.rpc_client import RpcClient, ShouldStop, wait_for
from rpent_nb.tools.context import EpisodeAccess

_IMAGE_SIZE_PX = 256
_ACTION_SIZE = 7  # Translation (3), rotation (3) and the gripper command.
_MAX_CHUNK = 1000  # The most actions that one answer may hold.


class DefaultVlaSensors:
    """Implements `VlaSensors` for any robot, from its first two cameras and one arm."""

    def __init__(self, episode: EpisodeAccess, arm: ArmInterface) -> None:
        self._episode = episode
        self._arm = arm

    def vla_images(self, size: int) -> tuple[Image, Image]:
        images = self._episode.images(-1, size)
        cameras = images.cameras[:2]  # A robot with one camera gives its image twice.
        main = images.render(cameras[0], quality="exact")
        wrist = images.render(cameras[-1], quality="exact")
        return main, wrist

    def vla_state(self) -> Floats:
        end_effector = self._arm.end_effector()
        rotation = rotation_vector(end_effector.rotation)
        # A gripper that points down is rotated by about pi, where the shortest rotation's axis
        # flips back and forth. Keeping the axis toward +x makes the reading continuous there.
        if rotation[0] < 0:
            rotation = rotation * (1 - 2 * math.pi / math.hypot(*rotation))
        finger = end_effector.opening / 2
        return np.array([*end_effector.position, *rotation, finger, -finger])


def observe(sensors: VlaSensors, prompt: str) -> dict[str, Any]:
    """Return the present state as policies trained on LIBERO take it, in a batch of one."""
    main, wrist = sensors.vla_images(_IMAGE_SIZE_PX)
    # LIBERO's pixels come bottom-up, so rotating them by 180 degrees mirrors the upright ones.
    return {
        "main_images": main[None, :, ::-1].copy(),
        "wrist_images": wrist[None, :, ::-1].copy(),
        "extra_view_images": None,
        "states": np.array([sensors.vla_state()], np.float32),
        "task_descriptions": [prompt],
    }


def _parse_actions(answer: Any, *, batched: bool) -> Floats:
    """Convert a policy's answer to actions. Raise `ValueError` unless all of them are valid."""
    try:
        actions = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError) as error:  # A GPU tensor raises the last two.
        raise ValueError(f"they are no array of numbers ({format_error(error)})") from None
    if actions.dtype.kind not in "iuf":
        raise ValueError(f"{short_repr(answer)} is no array of numbers")
    shape = actions.shape if batched else (1,) * (3 - actions.ndim) + actions.shape
    if len(shape) != 3 or shape[::2] != (1, _ACTION_SIZE) or not 1 <= shape[1] <= _MAX_CHUNK:
        raise ValueError(
            f"their shape is {list(actions.shape)}, not [1, chunk, {_ACTION_SIZE}] with a chunk "
            f"of 1-{_MAX_CHUNK}"
        )
    if not np.isfinite(actions).all():
        raise ValueError("they hold NaN or infinity")
    return actions.reshape(-1, _ACTION_SIZE).clip(-1, 1).astype(np.float64)


def predict(options: Options, observation: dict[str, Any], should_stop: ShouldStop) -> Floats:
    """Ask the configured policy for its next chunk of actions.

    Args:
        options: Names the policy, by `vla_endpoint` or `vla`.
        observation: The policy's input, from `observe`.
        should_stop: Returns true when the wait for an answer should be abandoned.

    Returns:
        The actions, clipped to [-1, 1]. Shape (chunk, 7).

    Raises:
        ToolError: If the policy fails, times out or returns invalid actions.
        CallInterrupted: If the wait was abandoned.
    """
    if options.vla_endpoint:
        service = RpcClient("VLA", options.vla_endpoint, options.service_timeout_s, should_stop)
        answer = service.call(("vla.predict",), observation, {"mode": "eval"})
        try:
            return _parse_actions(answer, batched=True)
        except ValueError as error:
            raise service.error("sent bad actions", error) from None

    function = preflight.vla_function(options.vla)
    label = f"The VLA {function_name(options.vla)}"

    def ask() -> Any:
        try:
            return function(observation)
        except (Exception, SystemExit) as error:  # The user's function may raise anything.
            raise ToolError(
                f"{label} raised {redact(format_error(error), options.secrets)}"
            ) from error

    answer = wait_for(ask, label, options.service_timeout_s, should_stop)
    try:
        return _parse_actions(answer, batched=False)
    except ValueError as error:
        raise ToolError(f"{label} returned bad actions: {error}.") from None
