"""Ask a vision-language-action policy what to do: RPent's service, or a Python function."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.redaction import redact
from rpent_nb.config import preflight
from rpent_nb.config.options import Options
from rpent_nb.config.types import function_name
from rpent_nb.errors import ToolError, format_error, short_repr
from rpent_nb.robots.perception.rpc_client import Halted, RpcClient, wait_for

if TYPE_CHECKING:
    from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator

_SIDE = 256
_ACTION_SIZE = 7
_MAX_CHUNK = 1000


def observe(simulator: MujocoArmSimulator, prompt: str) -> dict[str, Any]:
    """The present state as policies trained on LIBERO take it, in a batch of one."""
    state, data, scene = simulator.snapshot(), simulator.data, simulator.scene

    def image(camera: str) -> Image:
        # Stock pixels come bottom-up, so turning them by 180 degrees mirrors the upright ones.
        return simulator.render(state, None, camera, _SIDE, "exact")[None, :, ::-1].copy()

    # The quaternion keeps MuJoCo's sign, as in LIBERO. A hand that points down is turned by about
    # pi, where the usual choice of the smaller angle would flip the axis back and forth.
    w, axis = data.xquat[scene.gripper.body][0], data.xquat[scene.gripper.body][1:]
    turn = axis * (2 * math.atan2(sine, w) / sine if (sine := math.hypot(*axis)) else 0)
    readings = [*simulator.hand().position, *turn, *data.qpos[scene.arm.finger_qpos]]
    return {
        "main_images": image("agentview"),
        "wrist_images": image("wrist"),
        "extra_view_images": None,
        "states": np.array([readings], np.float32),
        "task_descriptions": [prompt],
    }


def _chunk(answer: Any, *, batched: bool) -> Floats:
    """Raises `ValueError` unless the whole answer is fit to run."""
    try:
        actions = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError) as error:  # The last two are a GPU tensor's.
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


def predict(options: Options, observation: dict[str, Any], halted: Halted) -> Floats:
    """The next actions, shape (chunk, 7), from the policy that options name. Raises `ToolError`."""
    if options.vla_endpoint:
        service = RpcClient("VLA", options.vla_endpoint, options.service_timeout_s, halted)
        answer = service.call(("vla.predict",), observation, {"mode": "eval"})
        try:
            return _chunk(answer, batched=True)
        except ValueError as error:
            raise service.fault("sent bad actions", error) from None

    function, who = preflight.vla_function(options.vla), f"The VLA {function_name(options.vla)}"

    def ask() -> Any:
        try:
            return function(observation)
        except (Exception, SystemExit) as error:  # Somebody else's code.
            raise ToolError(
                f"{who} raised {redact(format_error(error), options.secrets)}"
            ) from error

    answer = wait_for(ask, who, options.service_timeout_s, halted)
    try:
        return _chunk(answer, batched=False)
    except ValueError as error:
        raise ToolError(f"{who} returned bad actions: {error}.") from None
