"""Rewrite RPent's ways of giving an argument as ours. Each function is a tool's `translate`."""

from typing import Any

from rpent_nb.errors import ToolError

Arguments = dict[str, Any]

NEVER_M = 1.0
"""The largest threshold of `pi0_pick`. It is never reached, and any larger one stands for it."""


def hold_as_last_command(arguments: Arguments) -> Arguments:
    """Leave out `gripper="hold"`, so that the last command is kept."""
    return arguments | {"gripper": None} if arguments.get("gripper") == "hold" else arguments


def open_by_default(arguments: Arguments) -> Arguments:
    """Open the fingers if no `gripper` is given."""
    return {"gripper": -1} | arguments


def close_by_default(arguments: Arguments) -> Arguments:
    """Close the fingers firmly if no `gripper` is given, as RPent does on RoboCasa."""
    return arguments if "gripper" in arguments else {"gripper": 1, "steps": 10} | arguments


def kitchen_pitch(arguments: Arguments) -> Arguments:
    """Take `n` for `max_steps`, and tilt to 0.6 rad by default, as RPent does on RoboCasa."""
    default = {} if "delta_pitch" in arguments else {"target_pitch": 0.6}
    return default | renamed(hold_as_last_command(arguments), "n", "max_steps")


def steps_as_wait(arguments: Arguments) -> Arguments:
    """Take `steps` as the time for `release` to wait, as RPent does on RoboCasa."""
    if "steps" not in arguments:
        return arguments
    return {"wait": True} | renamed(arguments, "steps", "max_steps")


def capped_thresholds(arguments: Arguments) -> Arguments:
    """Cap the thresholds of `pi0_pick`. RPent's prompts give a huge one for "never stop early"."""
    return {
        name: min(value, NEVER_M) if name.endswith("_thresh") and _is_number(value) else value
        for name, value in arguments.items()
    }


def blank_prompt_as_none(arguments: Arguments) -> Arguments:
    """Leave out a blank `prompt` of `segment`, which is RPent's default beside a `point`."""
    prompt = arguments.get("prompt")
    is_blank = isinstance(prompt, str) and not prompt.strip()
    return arguments | {"prompt": None} if is_blank and "point" in arguments else arguments


def renamed(arguments: Arguments, theirs: str, ours: str) -> Arguments:
    """Return the arguments with one under our name. Raises `ToolError` if both names are given."""
    if theirs in arguments and ours in arguments:
        raise ToolError(f"Give {ours} or {theirs}, not both: they mean the same.")
    return {ours if name == theirs else name: value for name, value in arguments.items()}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
