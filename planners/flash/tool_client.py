"""`ToolClient`: a replay's only access to the robot, through tool calls and their results."""

import collections
import json
from collections.abc import Callable, Sequence
from typing import Any

from rpent_nb.record.transcript import Message
from rpent_nb.tools.result import ToolResult

Data = dict[str, Any]
"""The arguments of a call, or the fields of its result."""


class PlanFailedError(Exception):
    """The replay can't continue. The message becomes the run's summary."""


class ToolClient:
    """Makes tool calls for a replay, and returns the fields of their results.

    In a forked run, calls that are already in the history are answered from it and not made again,
    so the replay resumes where it was. A call whose result is an error raises `PlanFailedError`.

    Args:
        dispatch: Makes a call, and returns the fields of its result.
        history: The conversation so far.
    """

    def __init__(self, dispatch: Callable[[str, Data], Data], history: Sequence[Message]) -> None:
        self._dispatch = dispatch
        self._history = collections.deque(message for message in history if message.role == "tool")

    def __call__(self, tool: str, /, **arguments: Any) -> Data:
        data = self._recorded_result(tool, arguments) or self._dispatch(tool, arguments)
        if error := ToolResult(data).error:
            raise PlanFailedError(f"A step was refused: {error}")
        return data

    def _recorded_result(self, tool: str, arguments: Data) -> Data | None:
        """Return the result that this call had before the fork, or None if it must be made.

        Refused calls in the history are skipped. At the first mismatch, the rest is dropped.
        """
        # Not compared: whether it is given depends on the end effector's yaw when the run starts.
        ignored = {"target_yaw": None}
        while self._history:
            past = self._history.popleft()
            if past.tool == "finish" or ToolResult(data := json.loads(past.text)).error:
                continue
            if past.tool == tool and (past.arguments or {}) | ignored == arguments | ignored:
                return data
            self._history.clear()
        return None
