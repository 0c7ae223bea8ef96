"""What `--feedback rich` adds to a cell's result: a log of its calls, and the robot's state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rpent_nb.errors import ToolError
from rpent_nb.record.trace import format_call
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.result_attributes import attributes

_MAX_LOGGED = 40  # As in PyRUA-Lean.
_LOGGED = (
    *("ok", "reached", "picked", "final_dist_m", "final_eef_pos", "gripper_opening", "steps_used"),
    *("chunks_used", "found", "score", "world_xyz", "problem", "terminated"),
)


class MadeCall(NamedTuple):
    """A call that code made."""

    tool: str
    arguments: Mapping[str, Any]
    result: ToolResult


def rich_facts(made: Sequence[MadeCall], read: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """Return the keys `log` and `state` of a cell's data. A robot without an arm has no `state`.

    Args:
        made: The cell's calls. The last 40 are logged.
        read: Answers a query about the state that the code ended in.
    """
    facts = {"log": "\n".join(map(_log_line, made[-_MAX_LOGGED:]))}
    try:
        return facts | {"state": state_line(read({"what": "arm"}))}
    except ToolError:
        return facts


def state_line(data: Mapping[str, Any]) -> str:
    """Return the main fields of `robo.state()` as a line, given the data of `view_env_state`."""
    values = {
        "eef_pos": tuple(data["hand_xyz"]),
        "eef_yaw": data["yaw"],
        "eef_pitch": data["pitch"],
        "gripper_opening": data["opening"],
    }
    if "base_heading" in data:
        values |= {"base_pos": tuple(data["base_xyz"]), "base_yaw": data["base_heading"]}
    return _listed(values)


def _log_line(call: MadeCall) -> str:
    found = attributes(call.result.data, {})
    outcome = call.result.error or _listed({name: found.get(name) for name in _LOGGED})
    return f"{format_call(call.tool, call.arguments)}: {outcome or 'done'}"


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not None)
