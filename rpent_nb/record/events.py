"""The events that a session emits, and the bus that delivers them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from rpent_nb.config.debug_log import log
from rpent_nb.record.proposal import Proposal
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import Usage
from rpent_nb.record.trace import CallRecord


@dataclass(frozen=True)
class CallEnded:
    """A call has ended and been recorded. A cell ends after the calls that it made.

    Attributes:
        n: The call's number on its branch, from 1.
        call: Its record.
    """

    n: int
    call: CallRecord


@dataclass(frozen=True)
class CellBegan:
    """A cell or a program is about to run.

    Attributes:
        n: Its number on its branch, from 1.
        call: Its record, which has no final result yet.
    """

    n: int
    call: CallRecord


@dataclass(frozen=True)
class TurnReported:
    """The model has replied.

    Attributes:
        text: The reply's message.
        usage: Its tokens and cost, if the planner reported them.
        reasoning: As much of the model's reasoning as its provider shows.
    """

    text: str
    usage: Usage | None
    reasoning: str = ""


@dataclass(frozen=True)
class CallHeld:
    """A pause or a breakpoint holds a planner's call, which now waits for a person.

    Attributes:
        proposal: The held call.
    """

    proposal: Proposal


@dataclass(frozen=True)
class BranchChanged:
    """A rewind, a checkout or a fork has switched branches.

    Attributes:
        name: The branch that is now current.
        n: How many calls it has.
    """

    name: str
    n: int


@dataclass(frozen=True)
class RunFinished:
    """A run has ended, for whatever reason, and its files are written. It comes once for each run.

    It is the run's last event, and `Session.run` and `Run.wait` return only after it.

    Attributes:
        result: The run's result.
    """

    result: Result


Event: TypeAlias = CallEnded | CellBegan | TurnReported | CallHeld | BranchChanged | RunFinished


def _details(event: Event) -> object:
    """Return what the debug log shows of an event. A record's `repr` would leave much out."""
    match event:
        case CallEnded(n, call) | CellBegan(n, call):
            return f"{n} {call.tool}({call.arguments}) -> {call.result.data}"
        case RunFinished(result):
            return result.headline
    return vars(event)


class EventBus:
    """Delivers a session's events.

    Listeners get each `Event`, on the simulator thread. Watchers are told only that something has
    changed, on any thread and as often as every simulator step.
    """

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}
        self._watchers: list[Callable[[], object]] = []

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Add a listener, and return the function that removes it."""
        key = object()
        self._listeners[key] = listener
        return lambda: self._listeners.pop(key, None)

    def watch(self, watcher: Callable[[], object]) -> None:
        """Add a function to call at each `notify_changed`. It must not block or raise."""
        self._watchers.append(watcher)

    def notify_changed(self) -> None:
        """Tell the watchers that something has changed. Any thread may call this."""
        for watcher in self._watchers:
            watcher()

    def emit(self, event: Event) -> None:
        """Notify the watchers, and pass an event to each listener. Their errors are logged."""
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", type(event).__name__, _details(event))
        self.notify_changed()
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:  # A broken viewer must not break the episode.
                logging.getLogger(__name__).exception("A listener failed.")
