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
    """A call that has not run yet.

    Attributes:
        n: The place in the trace that it will take, from 1.
        text: What the model said in the reply that made the call.
        error: Why its arguments will be refused, if they will.
        edited: Whether a person has changed them.
        previous: The run's call before this one.
        reason: The breakpoint that held it, in words, if one did.
        cell: For a call that code makes, the `id` of that cell.
        serial: How many of the run's calls reached the gate before it.
        reasoning: What the provider shows of the model's reasoning in that reply.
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
        """The call as one would type it, with long values cut."""
        return format_call(self.tool, self.arguments)

    def __repr__(self) -> str:
        notes = "".join(f", {note}" for note in (self.reason, self.error) if note)
        said = f", after {short_repr(self.text)}" if self.text else ""
        return f"<Proposal {self.n}: {self.code}{said}{notes}>"


Breakpoint: TypeAlias = str | Callable[[Proposal], object]
Breakpoints: TypeAlias = Breakpoint | Iterable[Breakpoint] | None


def check_breakpoints(given: Breakpoints, tools: Collection[str]) -> tuple[Breakpoint, ...]:
    """One breakpoint or several, as a tuple. Raises `UsageError` for one that can't be hit."""
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    breakpoints: tuple[Any, ...] = tuple(cast("Iterable[Any]", given)) if several else (given,)
    for one in breakpoints:
        if isinstance(one, str) and one not in (*tools, ON_ERROR):
            raise UsageError(unknown_name_message("breakpoint", one, (*tools, ON_ERROR)))
        if not isinstance(one, str) and not callable(one):
            raise UsageError(
                f'A breakpoint is a tool\'s name, "{ON_ERROR}" or a function, not {short_repr(one)}.'
            )
    return breakpoints


def first_hit(breakpoints: Iterable[Breakpoint], proposal: Proposal) -> str | None:
    """Why a call is to be held, or None. A function that raises holds it too."""
    previous = proposal.previous
    for one in breakpoints:
        if callable(one):
            name = getattr(one, "__name__", type(one).__name__)
            try:
                if one(proposal):
                    return f"breakpoint {name}"
            except Exception as error:  # A person's slip must not end the run.
                return f"breakpoint {name} raised {format_error(error)}"
        elif one == proposal.tool:
            return f"breakpoint {one}"
        elif one == ON_ERROR and previous and previous.result.error and not previous.rejected:
            return f"{previous.tool} failed: {previous.result.error}"
    return None
