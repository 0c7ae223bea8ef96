"""What PyRUA-Lean's two robots share: its exceptions, its steps, and the end of an episode."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from rpent_nb.errors import ToolError, short_repr
from rpent_nb.tools.reserved_names import VLA_TOOLS
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Method, NoSuchTool, Read, Robo
from rpent_nb.tools.robo_state import Vector

_ROUNDING_M = 1e-4  # Positions are reported to this precision.


class EpisodeFinished(BaseException):
    """A motion was asked for after the episode's end. `except Exception` does not catch it.

    Attributes:
        reason: `terminated` if the task is solved, or `truncated` if no step is left.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class PyruaToolError(ToolError, RuntimeError):
    """A `ToolError` that is a `RuntimeError` too, as PyRUA-Lean's is.

    Attributes:
        tool: The tool, or the reading, that failed.
        message: Why.
        payload: The failed result's data.
    """

    def __init__(self, tool: str, message: str) -> None:
        super().__init__(message)
        self.tool, self.message, self.payload = tool, message, {"error": message}


class PyruaRobo(Robo):
    """The base class of `robo` with PyRUA-Lean's API.

    A tool that has no method here, and any user-defined tool, is called as under the native API.
    """

    __slots__ = ("_call", "_names")

    MAX_MOVE_M = 0.3

    _LISTED: ClassVar[Mapping[str, str | None]]
    """The members that a prompt describes, each with the tool that it needs, if any."""
    _RESULT_TYPES: ClassVar[Mapping[str, Sequence[type]]]
    """The result types to describe for a member, where its annotation does not name them all."""

    def __init__(
        self,
        tools: Iterable[Method],
        call: Callable[..., ToolResult],
        instruction: str,
        read: Read,
    ) -> None:
        tools = list(tools)
        plain = (tool for tool in tools if tool.is_user_defined or tool.name not in self._LISTED)
        super().__init__(plain, call, instruction, read)
        self._call, self._names = call, [tool.name for tool in tools]

    def __getattr__(self, name: str) -> Callable[..., ToolResult]:
        if name in VLA_TOOLS:
            raise NoSuchTool(_no_tool_message(name))
        return super().__getattr__(name)

    def _offered(self) -> list[str]:
        listed = (name for name, tool in self._LISTED.items() if tool in (None, *self._names))
        return list(dict.fromkeys([*listed, *vars(self)]))

    def _query(self, what: str, **arguments: Any) -> Any:
        try:
            return super()._query(what, **arguments)
        except ToolError as error:
            raise PyruaToolError(what, str(error)) from None

    def _locate(self, step: int) -> tuple[int, int]:
        """Return a step, which counts motions here, as a number of calls and as itself."""
        ends = [0, *self._query("motions")]
        if not -1 <= (step := int(step)) < len(ends):
            problem = f"No step {step}: choose from 0-{len(ends) - 1}, or -1 for the latest."
            raise PyruaToolError("step", problem)
        return (-1, len(ends) - 1) if step == -1 else (ends[step], step)

    def _use(self, tool: str, **arguments: Any) -> ToolResult:
        """Call one of our tools. Arguments that are None are left out."""
        if tool not in self._names:
            raise PyruaToolError(tool, _no_tool_message(tool))
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return self._call(tool, **given)
        except ToolError as error:
            raise PyruaToolError(tool, str(error)) from None

    def _before_motion(self) -> dict[str, Any]:
        """Return the arm's readings, or raise `EpisodeFinished` if it may move no more."""
        reading: dict[str, Any] = self._query("arm")
        for reason in ("terminated", "truncated"):
            if reading[reason]:
                raise EpisodeFinished(reason)
        return reading

    def _check_length(self, metres: float, what: str) -> None:
        if metres > self.MAX_MOVE_M + _ROUNDING_M:
            raise ValueError(
                f"{what} is {metres:.3f} m, and one call may cover {self.MAX_MOVE_M} m. "
                "Go by way of other points."
            )


def _no_tool_message(name: str) -> str:
    if name in VLA_TOOLS:
        return f"{name} runs a VLA. This run has none, or has --primitives no-vla."
    return f"This run does not have the tool {name}."


def numbers(value: Any, name: str, *lengths: int) -> tuple[float, ...]:
    """Return an argument as floats. Raises `ValueError` unless it has one of the `lengths`."""
    try:
        values = tuple(map(float, value))
    except (TypeError, ValueError):
        values = ()
    if len(values) not in lengths or not all(map(math.isfinite, values)):
        raise ValueError(f"{name} takes {lengths[0]} finite numbers, not {short_repr(value)}.")
    return values


def vector(value: Any, name: str = "xyz") -> Vector:
    """Return an argument as x, y and z. Raises `ValueError` if it is anything else."""
    x, y, z = numbers(value, name, 3)
    return x, y, z
