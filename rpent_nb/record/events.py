"""What a session tells those who watch it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from rpent_nb.record.proposal import Proposal
from rpent_nb.record.result import Usage
from rpent_nb.record.trace import CallRecord


@dataclass(frozen=True)
class CallEnded:
    """A call was recorded as number `n` of its branch. A cell ends after the calls that it made."""

    n: int
    call: CallRecord


@dataclass(frozen=True)
class CellBegan:
    """A cell or a program took the place `n`, and its code is about to run."""

    n: int
    call: CallRecord


@dataclass(frozen=True)
class TurnReported:
    """The model replied."""

    text: str
    usage: Usage | None
    reasoning: str = ""


@dataclass(frozen=True)
class CallHeld:
    """A planner's call waits for a person."""

    proposal: Proposal


@dataclass(frozen=True)
class BranchChanged:
    """A rewind, a checkout or a fork led to the branch `name`, which has `n` calls."""

    name: str
    n: int


Event: TypeAlias = CallEnded | CellBegan | TurnReported | CallHeld | BranchChanged


class EventBus:
    """Passes events to listeners, on the simulator's thread, and word of any change to watchers."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}
        self._watchers: list[Callable[[], object]] = []

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Add a listener, and return the function that removes it."""
        key = object()
        self._listeners[key] = listener
        return lambda: self._listeners.pop(key, None)

    def watch(self, watcher: Callable[[], object]) -> None:
        """Have a function called at each `notify_changed`. It may not block or raise."""
        self._watchers.append(watcher)

    def notify_changed(self) -> None:
        """From any thread: say that something has changed, be it only by one simulator step."""
        for watcher in self._watchers:
            watcher()

    def emit(self, event: Event) -> None:
        """Tell every listener."""
        self.notify_changed()
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:  # A broken viewer must not break the episode.
                logging.getLogger(__name__).exception("A listener failed.")
