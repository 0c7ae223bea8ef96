"""A planner's call before it runs, and the breakpoints that can hold it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from rpent_nb._util.display import RichDisplay
from rpent_nb.errors import UsageError, format_error, short_repr, unknown_name_message
from rpent_nb.record.trace import CallRecord, format_call

ON_ERROR = "error"
"""The breakpoint that holds the call after one that failed."""


@dataclass(frozen=True, repr=False)
class Proposal(RichDisplay):
    """A planner's call that has not run yet, as `Run.pending` and breakpoints see it.

    It is a copy: to change the call, use `Run.edit`.

    Attributes:
        tool: The tool's name.
        arguments: The arguments, with any edits.
        n: The number that the call will have in the trace, from 1.
        text: The model's message in the reply that made the call.
        error: Why the arguments will be refused, or None if they are valid.
        edited: Whether a person has changed the arguments.
        previous: The run's call before this one, or None for its first.
        reason: Which breakpoint held the call, or None if none did.
        cell: For a call that code makes, the `id` of that cell.
        serial: How many of the run's calls reached the debugger before this one.
        reasoning: As much of the model's reasoning in that reply as its provider shows.
    """

    tool: str
    arguments: dict[str, Any]
    n: int
    text: str
    error: str | None
    edited: bool
    previous: CallRecord | None
    reason: str | None
    cell: int | None = None
    serial: int = 0
    reasoning: str = ""

    @property
    def code(self) -> str:
        """The call as Python source, with long values shortened."""
        return format_call(self.tool, self.arguments)

    def __repr__(self) -> str:
        notes = "".join(f", {note}" for note in (self.reason, self.error) if note)
        message = f", after {short_repr(self.text)}" if self.text else ""
        return f"<Proposal {self.n}: {self.code}{message}{notes}>"


Breakpoint: TypeAlias = str | Callable[[Proposal], object]
Breakpoints: TypeAlias = Breakpoint | Iterable[Breakpoint] | None


def check_breakpoints(given: Breakpoints, tools: Collection[str]) -> tuple[Breakpoint, ...]:
    """Validate none, one or several breakpoints, and return them as a tuple.

    Raises:
        UsageError: If one is not a name in `tools`, `"error"` or a function.
    """
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    breakpoints: tuple[Any, ...] = tuple(cast("Iterable[Any]", given)) if several else (given,)
    for candidate in breakpoints:
        if isinstance(candidate, str) and candidate not in (*tools, ON_ERROR):
            raise UsageError(unknown_name_message("breakpoint", candidate, (*tools, ON_ERROR)))
        if not isinstance(candidate, str) and not callable(candidate):
            raise UsageError(
                f'A breakpoint is a tool\'s name, "{ON_ERROR}" or a function, '
                f"not {short_repr(candidate)}."
            )
    return breakpoints


def first_hit(breakpoints: Iterable[Breakpoint], proposal: Proposal) -> str | None:
    """Return why a breakpoint holds a call, or None if none does. One that raises holds it."""
    previous = proposal.previous
    for candidate in breakpoints:
        if callable(candidate):
            name = getattr(candidate, "__name__", type(candidate).__name__)
            try:
                if candidate(proposal):
                    return f"breakpoint {name}"
            except Exception as error:  # A bug in a breakpoint must not end the run.
                return f"breakpoint {name} raised {format_error(error)}"
        elif candidate == proposal.tool:
            return f"breakpoint {candidate}"
        elif candidate == ON_ERROR and previous and previous.result.error and not previous.rejected:
            return f"{previous.tool} failed: {previous.result.error}"
    return None
