"""The package's exceptions, and helpers that write their messages.

People and models see these messages as they are, so each is one line with no traceback.
"""

import difflib
from collections.abc import Iterable
from typing import Any, Literal, Self

Fault = Literal[
    "missing_config",
    "unsupported_provider",
    "missing_api_key",
    "auth_failed",
    "network_error",
    "provider_error",
    "sdk_error",
]
"""Why a planner could not reach its model."""

_MAX_LISTED = 60  # More names than this are not worth reading. LIBERO's suites fit.
_CLOSE = 0.75  # The similarity, from 0 to 1, of a short word with two letters swapped.


class RPentError(Exception):
    """Base class of every error that this package raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback. `%debug` still has the frames.
        return [f"{type(self).__name__}: {self}"]

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy skips `__init__`, whose parameters may not be the message in a subclass.
        return _rebuild_error, (type(self), self.args), vars(self)


def _rebuild_error(kind: type[RPentError], args: tuple[Any, ...]) -> RPentError:
    error = kind.__new__(kind, *args)
    error.args = args
    return error


class UsageError(RPentError, ValueError):
    """An option, a name or a file that the caller gave is wrong. Nothing was started."""


class ConfigError(UsageError):
    """A planner's model, API key or server address is missing or malformed.

    Attributes:
        fault: The category of the problem, as the connection check reports it.
    """

    def __init__(self, message: str, fault: Fault = "missing_config") -> None:
        super().__init__(message)
        self.fault = fault


class ToolError(RPentError, ValueError):
    """A tool call was refused, or could not be carried out.

    A person's call raises it. A planner gets its message as the result's `error`. Raise it in a
    user-defined tool to give the model a message of your own.
    """


class SetupError(RPentError):
    """This machine lacks a package, driver or program. The message says what to install."""


class SimulatorError(RPentError):
    """The physics simulation failed."""


class StorageError(RPentError, OSError):
    """A write to a run directory failed, as it does when the disk is full.

    What is on disk is right up to an earlier call. The session keeps the rest, and saves it as soon
    as it can.
    """


class PlannerError(RPentError):
    """A planner could not continue, for example because its provider refused a request.

    Raising it from `Planner.run` ends the run as `error`.

    Args:
        message: One line, which becomes the result's `planner_error`.
        fault: The category of the problem. With any but `sdk_error`, the result's `error_kind` is
            `provider`.
    """

    def __init__(self, message: str, fault: Fault = "sdk_error") -> None:
        super().__init__(message)
        self.fault = fault

    @classmethod
    def from_status(cls, server: str, status: int, message: object) -> Self:
        """Return the error for a failed HTTP response.

        Args:
            server: What to call the server in the message.
            status: The HTTP status. 401 and 403 give the fault `auth_failed`, and others
                `provider_error`.
            message: The server's explanation.
        """
        fault: Fault = "auth_failed" if status in (401, 403) else "provider_error"
        return cls(f"{server} answered HTTP {status}: {message}", fault)

    @classmethod
    def from_network(cls, server: str, message: object) -> Self:
        """Return the error for a connection that was refused or lost.

        Args:
            server: What to call the server in the message.
            message: The underlying error.
        """
        return cls(f"The request to {server} failed: {message}", "network_error")


class QuotaError(PlannerError):
    """The account's quota, credit or spending cap is used up, so no retry can succeed."""


class RunEnded(RPentError):  # noqa: N818 - it is a signal, not a fault
    """The run is over, so it accepts no more calls or turns.

    The toolkit raises it inside a planner. Let it propagate: the run's supervisor catches it.
    """


def short_repr(value: object, limit: int = 80) -> str:
    """Return a value's `repr` on one line, cut to at most `limit` characters."""
    text = " ".join(repr(value).split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def pluralize(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 step" or "2 steps"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def unknown_name_message(kind: str, value: object, choices: Iterable[str]) -> str:
    """Return the error message for an unknown name, with the closest match and the valid names.

    Args:
        kind: What was asked for, such as "camera".
        value: The name that was given.
        choices: The valid names.
    """
    names = list(choices)
    hint = _suggestion(value, names, 0.6 if len(names) <= _MAX_LISTED else _CLOSE)
    return f"No {kind} {short_repr(value)}.{hint} {choices_message(names)}"


def unknown_option_message(name: str, names: Iterable[str], command: str = "rpent run") -> str:
    """Return the short error message for an unknown flag or keyword, with any close match.

    Args:
        name: The flag, with its dashes, or the keyword that was given.
        names: The valid ones. They are not listed.
        command: The command whose help lists them.
    """
    kind = "flag" if name.startswith("-") else "option"
    return f"No {kind} {short_repr(name)}.{_suggestion(name, names, _CLOSE)} See {command} --help."


def choices_message(choices: Iterable[str]) -> str:
    """Return a sentence that lists the valid names, or a few of them if there are very many."""
    names = list(choices)
    if len(names) > _MAX_LISTED:
        return f"There are {len(names)}, such as {', '.join(names[:3])}."
    return f"Choose from: {', '.join(names) or '(none)'}."


def _suggestion(value: object, names: Iterable[str], similarity: float) -> str:
    """Return " Did you mean …?" with the closest name, or "" if none is similar enough."""
    folded = {name.lower().lstrip("-"): name for name in names}
    typed = str(value)[:200].lower().lstrip("-")
    close = difflib.get_close_matches(typed, folded, n=1, cutoff=similarity)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def format_error(error: BaseException) -> str:
    """Return an exception as one line, prefixed with its type unless it is an `RPentError`."""
    text = " ".join(str(error).split())
    if isinstance(error, RPentError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def for_page(text: str) -> str:
    """Reword an error message for the panel, which has no command line.

    `--policy-mode tools` becomes the panel's field, `Mode "tools"`, and `--toolset all` becomes the
    keyword `toolset="all"`. Quoted values, shell commands, other programs' flags, and the words of
    a provider or of somebody else's exception stay as they are.

    Args:
        text: A message from `format_error`, or a result's `planner_error`.
    """
    if "--" not in text:
        return text
    from rpent_nb.config.page_wording import without_flags  # It needs the options' declarations.

    return without_flags(text)
