"""The queue of a planner's calls, where a person can hold, edit or reject the next one."""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rpent_nb._util.signals import wait_interruptibly
from rpent_nb.env import ground_truth
from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.proposal import Breakpoint, Proposal, first_hit
from rpent_nb.record.trace import CallRecord
from rpent_nb.runner.run_state import RunState


@dataclass(eq=False)
class PendingCall:
    """One call, from when it joins the debugger's queue until it has ended.

    Attributes:
        request: The call as it now stands, with any edits by a person.
        asked: The call as the planner made it.
        serial: How many of the run's calls came before it.
        cell: For a call that code makes, that cell's `PendingCall`.
        text: The model's message in the reply that made the call.
        reasoning: The model's visible reasoning in that reply.
        reason: Which breakpoint held it, if one did.
        call: Its record, once it has one.
        done: Whether it has left the queue.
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
    """Lets a planner's calls through one at a time. Any thread may call any method.

    A cell stays in the queue while its code runs, and the calls that it makes go ahead of it.

    Attributes:
        paused: Whether the next call will be held.
        breakpoints: Each is tested on every call. A hit sets `paused`.
        on_hold: Called with a call when it begins to wait for a person, and with None when the wait
            ends.
    """

    def __init__(self, episode: Episode, run_state: RunState) -> None:
        self.paused = False
        self.breakpoints: tuple[Breakpoint, ...] = ()
        self.on_hold: Callable[[Proposal | None], None] = lambda _: None
        self._episode, self._run_state, self._changed = episode, run_state, run_state.changed
        self._queue = collections.deque[PendingCall]()
        self._held: PendingCall | None = None
        self._released = False  # Whether a call has been let through, and has not ended.
        self._serials = itertools.count()
        self._previous: CallRecord | None = None
        self._breakpoint_thread: threading.Thread | None = None

    @property
    def still(self) -> bool:
        """Whether no call of the planner's is running, and none can until a person allows it."""
        with self._changed:
            return self.paused and not self._released

    @property
    def pending(self) -> Proposal | None:
        """The call that is held for a person, or None."""
        with self._changed:
            return self.describe(self._held) if self._held and not self._run_state.ending else None

    @property
    def depends_on_caller(self) -> bool:
        """Whether the run is waiting for this thread, as it does in a listener or breakpoint."""
        return (
            self._episode.sim_thread.executor.is_current
            or threading.current_thread() is self._breakpoint_thread
        )

    @contextlib.contextmanager
    def admit(
        self, request: ValidatedCall, cell: PendingCall | None = None
    ) -> Iterator[PendingCall]:
        """Block the planner until its call may run. The next call waits for the `with` block.

        Args:
            request: The call.
            cell: The cell that makes it, if code does.

        Yields:
            The pending call, whose `request` a person may have edited or rejected.

        Raises:
            RunEnded: If the run ends first.
        """
        self._episode.sim_thread.executor.require_own_process()
        pending = PendingCall(request, request, next(self._serials), cell)
        try:
            with self._changed:
                self._enter(pending)
            with self._run_state.clock.stopped():
                if self.breakpoints:
                    self._breakpoint_thread = threading.current_thread()
                    with ground_truth.as_person():
                        pending.reason = first_hit(self.breakpoints, self.describe(pending))
                    self._breakpoint_thread = None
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
        """Return a copy of a pending call, for a person or a breakpoint to look at."""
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
        """Release the held call, and stop holding later ones."""
        with self._changed:
            self.paused = False
            if self._held:
                self.release()
            self._changed.notify_all()
        self._episode.events.notify_changed()

    def release(self) -> None:
        """Release the held call. Call this inside a `holding` block."""
        self._held, self._released = None, True
        self._changed.notify_all()
        self._episode.events.notify_changed()

    def wait(self, timeout: float | None) -> Proposal | None:
        """Wait for a call to be held, and return it. Return None once the run is ending.

        Raises:
            TimeoutError: After `timeout` seconds.
        """
        with self._changed:
            self._wait(lambda: self._held, timeout)
            return self.pending

    @contextlib.contextmanager
    def holding(self, timeout: float | None = None) -> Iterator[PendingCall]:
        """Yield the held call, with the lock taken. If the run is paused, wait for one first.

        Raises:
            UsageError: If the run has ended, or is not paused.
            TimeoutError: After `timeout` seconds.
        """
        with self._changed:
            self._wait(lambda: self._held or not self.paused, timeout)
            if ending := self._run_state.ending:
                raise UsageError(f"The run has ended ({ending.reason}), so no call is pending.")
            if self._held is None:
                raise UsageError("No call is pending, because the run is not paused. Use pause().")
            yield self._held

    def outcome(self, pending: PendingCall) -> CallRecord:
        """Wait as `settle` does, and return the call's record.

        Raises:
            UsageError: If the run ended before the call could run.
        """
        self.settle(pending)
        if pending.call is None:
            raise UsageError("The run ended before the call could run.")
        return pending.call

    def settle(self, pending: PendingCall) -> None:
        """Wait until a released call and its cell have ended, or another call is held."""
        with self._changed:
            self._changed.wait_for(lambda: (pending.cell or pending).done or self._held)

    def release_stale_call(self) -> PendingCall | None:
        """After a rewind, release and return the held call if a cell made it.

        The cell then finds the call stale, and stops or runs again.
        """
        with self._changed:
            if (held := self._held) is None or held.cell is None:
                return None
            self.release()
            return held

    def require_free_thread(self) -> None:
        """Raise `UsageError` if waiting for the run on this thread would deadlock."""
        self._episode.sim_thread.executor.require_own_process()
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
        def is_over() -> object:
            return ready() or self._run_state.ending

        if not is_over():
            self.require_free_thread()
        if not wait_interruptibly(lambda s: self._changed.wait_for(is_over, s), timeout):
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
