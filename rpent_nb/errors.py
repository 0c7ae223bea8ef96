"""Errors that are shown to people and to models as they are: one line, no traceback."""

import difflib
from collections.abc import Iterable
from typing import Literal, Self

Fault = Literal[
    "missing_config",
    "unsupported_provider",
    "missing_api_key",
    "auth_failed",
    "network_error",
    "provider_error",
    "sdk_error",
]
"""The ways in which a planner fails to reach its model."""


class RPentError(Exception):
    """Base class of every error that this package raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback. `%debug` still has the frames.
        return [f"{type(self).__name__}: {self}"]


class UsageError(RPentError, ValueError):
    """An option, a name or a file is wrong. Nothing was started."""


class ConfigError(UsageError):
    """A planner's model, key or address is missing or malformed."""

    def __init__(self, message: str, fault: Fault = "missing_config") -> None:
        super().__init__(message)
        self.fault = fault


class ToolError(RPentError, ValueError):
    """A tool call was refused, or could not be carried out."""


class SetupError(RPentError):
    """This machine lacks something. The message says what to install."""


class SimulatorError(RPentError):
    """The physics failed."""


class PlannerError(RPentError):
    """A planner could not go on, for example because its provider refused a request."""

    def __init__(self, message: str, fault: Fault = "sdk_error") -> None:
        super().__init__(message)
        self.fault = fault

    @classmethod
    def from_status(cls, server: str, status: int, message: object) -> Self:
        """The error for an HTTP status."""
        fault: Fault = "auth_failed" if status in (401, 403) else "provider_error"
        return cls(f"{server} answered HTTP {status}: {message}", fault)

    @classmethod
    def from_network(cls, server: str, message: object) -> Self:
        """The error for a connection that was refused or lost."""
        return cls(f"The request to {server} failed: {message}", "network_error")


class QuotaError(PlannerError):
    """The account's quota, credit or spending cap is used up, so no retry can succeed."""


class RunEnded(RPentError):  # noqa: N818 - it is a signal, not a fault
    """The run is over, so no more calls are taken. The run loop catches this."""


def short_repr(value: object, limit: int = 80) -> str:
    """Quote a value on one line of bounded length."""
    text = " ".join(repr(value).split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def pluralize(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number} {noun}{'s' * (number != 1)}"


def unknown_name_message(kind: str, value: object, choices: Iterable[str]) -> str:
    """Word the error for a name that is not among `choices`."""
    names = list(choices)
    folded = {name.lower(): name for name in names}
    close = difflib.get_close_matches(str(value)[:200].lower(), folded, n=1)
    hint = f" Did you mean {folded[close[0]]}?" if close else ""
    return f"No {kind} {short_repr(value)}.{hint} Choose from: {', '.join(names) or '(none)'}."


def format_error(error: BaseException) -> str:
    """One line for any exception. Those that are not ours keep their type's name."""
    text = " ".join(str(error).split())
    if isinstance(error, RPentError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
