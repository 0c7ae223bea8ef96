"""Where a planner's calls queue, and where a person can hold, change or refuse the first."""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.proposal import Breakpoint, Proposal, first_hit
from rpent_nb.record.trace import CallRecord
from rpent_nb.runner.run_state import RunState


@dataclass(eq=False)
class PendingCall:
    """One call on its way through.

    Attributes:
        request: As it stands, with a person's edits.
        asked: As the planner made it.
        call: Its record, once it has one.
        cell: For a call that code makes, that cell's pending.
    """

    request: ValidatedCall
    asked: ValidatedCall
    serial: int
    cell: PendingCall | None = None
    text: str = ""
    reasoning: str = ""
    reason: str | None = None
    call: CallRecord | None = None
    done: bool = False


class CallDebugger:
    """Lets one call through at a time. Every method may be called from any thread.

    A cell stays at the head of the queue while its code runs, and its calls go before it.

    Attributes:
        breakpoints: Each is tried on every call. A hit sets `paused`.
        on_hold: Told when a call begins to wait for a person, and with None when that ends.
    """

    def __init__(self, episode: Episode, run_state: RunState) -> None:
        self.paused = False
        self.breakpoints: tuple[Breakpoint, ...] = ()
        self.on_hold: Callable[[Proposal | None], None] = lambda _: None
        self._episode, self._run_state, self._changed = episode, run_state, run_state.changed
        self._queue = collections.deque[PendingCall]()
        self._held: PendingCall | None = None
        self._released, self._serials = False, itertools.count()
        self._previous: CallRecord | None = None
        self._judge: threading.Thread | None = None

    @property
    def still(self) -> bool:
        """Whether no call of the planner's is moving, and none can until a person says so."""
        with self._changed:
            return self.paused and not self._released

    @property
    def pending(self) -> Proposal | None:
        """The call that waits for a person."""
        with self._changed:
            return self.describe(self._held) if self._held and not self._run_state.ending else None

    @property
    def depends_on_caller(self) -> bool:
        """Whether the run is waiting for the calling thread, as for a listener or a breakpoint."""
        return (
            self._episode.sim_thread.executor.is_current
            or threading.current_thread() is self._judge
        )

    @contextlib.contextmanager
    def admit(
        self, request: ValidatedCall, cell: PendingCall | None = None
    ) -> Iterator[PendingCall]:
        """For the planner: wait until the call may run. The next waits for the block's end."""
        pending = PendingCall(request, request, next(self._serials), cell)
        try:
            with self._changed:
                self._enter(pending)
            with self._run_state.clock.stopped():
                if self.breakpoints:
                    self._judge = threading.current_thread()
                    pending.reason = first_hit(self.breakpoints, self.describe(pending))
                    self._judge = None
                self._hold(pending)
            yield pending
        finally:
            with self._changed:
                if self._queue[0] is pending:
                    self._held, self._released, self._previous = None, bool(cell), pending.call
                self._queue.remove(pending)
                pending.done = True
                self._changed.notify_all()

    def describe(self, pending: PendingCall) -> Proposal:
        """A call as a person sees it. Changing that changes nothing here."""
        request = pending.request
        return Proposal(
            tool=request.tool,
            arguments=copy.deepcopy(request.arguments),
            n=len(self._episode.branch) + 1,
            text=pending.text,
            reasoning=pending.reasoning,
            error=format_error(request.error) if request.error else None,
            edited=request.proposed is not None,
            previous=self._previous,
            cell=request.cell,
            serial=pending.serial,
            reason=pending.reason,
        )

    def pause(self) -> None:
        """Hold the next call."""
        with self._changed:
            self.paused = True
        self._episode.events.notify_changed()

    def resume(self) -> None:
        """Let the held call go, and those after it."""
        with self._changed:
            self.paused = False
            if self._held:
                self.release()
            self._changed.notify_all()
        self._episode.events.notify_changed()

    def release(self) -> None:
        """Let the held call go. For use inside `holding`."""
        self._held, self._released = None, True
        self._changed.notify_all()
        self._episode.events.notify_changed()

    def wait(self, timeout: float | None) -> Proposal | None:
        """The call that is held next, or None once the run is ending."""
        with self._changed:
            self._wait(lambda: self._held, timeout)
            return self.pending

    @contextlib.contextmanager
    def holding(self, timeout: float | None = None) -> Iterator[PendingCall]:
        """The held call, which nobody else can touch meanwhile. A paused run's is waited for."""
        with self._changed:
            self._wait(lambda: self._held or not self.paused, timeout)
            if ending := self._run_state.ending:
                raise UsageError(f"The run has ended ({ending.reason}), so no call is pending.")
            if self._held is None:
                raise UsageError("No call is pending, because the run is not paused. Use pause().")
            yield self._held

    def outcome(self, pending: PendingCall) -> CallRecord:
        """Wait for the record of a call that was let go, and for any code to come to rest."""
        self.settle(pending)
        if pending.call is None:
            raise UsageError("The run ended before the call could run.")
        return pending.call

    def settle(self, pending: PendingCall) -> None:
        """Wait until a call that was let go has ended, with its cell, or the next one is held."""
        with self._changed:
            self._changed.wait_for(lambda: (pending.cell or pending).done or self._held)

    def release_stale_call(self) -> PendingCall | None:
        """The world has jumped. If code waits for a call, let that go to find it out of date."""
        with self._changed:
            if (held := self._held) is None or held.cell is None:
                return None
            self.release()
            return held

    def require_free_thread(self) -> None:
        """Refuse to wait for the run on a thread that the run is waiting for."""
        if self.depends_on_caller:
            raise UsageError(
                "A listener or a breakpoint can't wait for the run, which waits for it. "
                "Use pause(), and go on from another thread."
            )

    def _enter(self, pending: PendingCall) -> None:
        if cell := pending.cell:
            self._queue.appendleft(pending)
            if self._previous is None or self._previous.cell != pending.request.cell:
                self._previous = cell.call
            return
        self._queue.append(pending)
        self._changed.wait_for(lambda: self._queue[0] is pending or self._run_state.ending)
        self._run_state.admit_call()
        pending.text, pending.reasoning = self._run_state.said, self._run_state.reasoning

    def _wait(self, ready: Callable[[], object], timeout: float | None) -> None:
        if not (ready() or self._run_state.ending):
            self.require_free_thread()
        if not self._changed.wait_for(lambda: ready() or self._run_state.ending, timeout):
            hint = "" if self.paused else " The run is not paused, so only a breakpoint holds one."
            raise TimeoutError(f"No call was proposed within {timeout} s.{hint}")

    def _hold(self, pending: PendingCall) -> None:
        with self._changed:
            self._run_state.require_running()
            self.paused |= pending.reason is not None
            if not self.paused:
                self._released = True
                return
            self._held, self._released = pending, False
            self._changed.notify_all()
            self.on_hold(self.describe(pending))
            self._changed.wait_for(lambda: self._held is not pending or self._run_state.ending)
            self.on_hold(None)
            self._run_state.require_running()
