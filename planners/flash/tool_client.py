"""All that a replay can do: make calls, and read the text of their results."""

import collections
import json
from collections.abc import Callable, Sequence
from typing import Any

from rpent_nb.record.transcript import Message

Data = dict[str, Any]


class Failed(Exception):  # noqa: N818
    """The plan can't go on."""


class ToolClient:
    """In a fork, calls that the history holds are answered from there, so it goes on where it was.

    Args:
        dispatch: Makes a call, and gives the data of its result.
        history: The conversation so far.
    """

    def __init__(self, dispatch: Callable[[str, Data], Data], history: Sequence[Message]) -> None:
        self._dispatch = dispatch
        self._past = collections.deque(message for message in history if message.role == "tool")

    def __call__(self, tool: str, /, **arguments: Any) -> Data:
        data = self._recall(tool, arguments) or self._dispatch(tool, arguments)
        if "error" in data:
            raise Failed(f"A step was refused: {data['error']}")
        return data

    def _recall(self, tool: str, arguments: Data) -> Data | None:
        """The result that this call had before the fork. One that was refused is made again."""
        free = {"target_yaw": None}  # Whether it is given depends on the hand at the run's start.
        while self._past:
            past = self._past.popleft()
            if past.tool == "finish" or "error" in (data := json.loads(past.text)):
                continue
            if past.tool == tool and (past.arguments or {}) | free == arguments | free:
                return data
            self._past.clear()
        return None
