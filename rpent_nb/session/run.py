"""A person's hold on a run: step it, steer it, stop it, fork it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rpent_nb._util.display import LiveDisplay
from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.errors import ToolError, UsageError, short_repr
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.proposal import Breakpoint, Breakpoints, Proposal, check_breakpoints
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord, format_call
from rpent_nb.runner import intervention_messages
from rpent_nb.runner.debugger import PendingCall
from rpent_nb.runner.supervisor import RunSupervisor
from rpent_nb.session import option_inheritance
from rpent_nb.session.controller import check_message
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import Preview, ToolResult

if TYPE_CHECKING:
    from rpent_nb.session.session import Session


class Run(LiveDisplay):
    """A run in progress or over. `Session.start` makes one. Any thread may use it.

    `step`, `preview`, `edit` and `reject` act on the pending call. If a paused run's planner is
    still thinking, they wait for that call.
    """

    def __init__(self, session: Session, loop: RunSupervisor) -> None:
        self.session = session
        self._loop, self._gate, self._ledger = loop, loop.gate, loop.ledger
        self._owner = loop.episode.stage.owner

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._loop.done

    @property
    def paused(self) -> bool:
        """Whether calls are being held."""
        return self._gate.paused and not self._ledger.ending

    @property
    def pending(self) -> Proposal | None:
        """The call that is held now, if there is one."""
        return self._gate.pending

    @property
    def breakpoints(self) -> tuple[Breakpoint, ...]:
        """Those that are set."""
        return self._gate.breakpoints

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions of the tools that the planner or its code can call, by name."""
        return self._loop.toolkit.reachable

    def next(self, timeout: float | None = None) -> Proposal | None:
        """Wait for a call to be held, by a pause or a breakpoint. None once the run has ended.

        Raises `TimeoutError` after `timeout` seconds.
        """
        proposal = self._gate.wait(timeout)
        if proposal is None and not self._gate.depends_on_caller:
            self._loop.wait()
        return proposal

    def step(self, timeout: float | None = None) -> ToolResult:
        """Run one call and return its result. The run is paused afterwards.

        A cell runs up to its first `robo` call, which is then pending, and so on to its end.

        Args:
            timeout: The most seconds to wait for the planner to propose it.
        """
        self._gate.require_free_thread()
        self.pause()
        self.session._live.sync()  # So that a bad write to the simulator raises here.
        with self._gate.holding(timeout) as passage:
            self._gate.release()
        return self._gate.outcome(passage).result

    def preview(self, **arguments: Any) -> Preview:
        """What the pending call would give, with any `arguments` merged in. Nothing changes."""
        with self._gate.holding() as passage:
            request = self._merged(passage, arguments) if arguments else passage.request
        return self._loop.toolkit.preview(request, raising=False)

    def edit(self, **arguments: Any) -> Proposal:
        """Merge arguments into the pending call. None removes one. The model is told."""
        with self._gate.holding() as passage:
            request = self._merged(passage, arguments)
            if request != passage.request:
                passage.request = request
                self._note(f"edit: {format_call(request.tool, request.arguments)}")
            proposal = self._gate.describe(passage)
        self._owner.call(lambda: None)  # The result says so by the time the caller hears.
        return proposal

    def reject(self, reason: str = "") -> ToolResult:
        """Refuse the pending call. The model gets the error that this returns."""
        if not isinstance(reason, str):
            raise UsageError(f"A reason is text, not {short_repr(reason)}.")
        self._gate.require_free_thread()
        error = ToolError(intervention_messages.rejection(self._ledger.redact(reason.strip())))
        with self._gate.holding() as passage:
            passage.request = dataclasses.replace(passage.asked, error=error, rejected=True)
            self._note(f"reject({reason!r})")
            self._gate.release()
        return self._gate.outcome(passage).result

    def say(self, text: str) -> None:
        """Tell the planner something. It hears before its next turn."""
        text = check_message(text)
        if self._ledger.ending:
            raise UsageError(f"The run has ended ({self._ledger.ending.reason}), so nobody hears.")
        self._loop.toolkit.post(text)

    def pause(self) -> None:
        """Hold the planner's next call. One that is moving runs to its end."""
        self._gate.pause()

    def resume(self) -> None:
        """Let the planner go on, up to the next breakpoint."""
        self._gate.resume()

    def break_on(self, *breakpoints: Breakpoint) -> None:
        """Add breakpoints, each of which pauses the run before a call.

        Args:
            *breakpoints: A tool's name; `"error"`, for the call after one that failed; or a
                function that gets each `Proposal`, and returns true to hold it.
        """
        self._gate.breakpoints += check_breakpoints(breakpoints, self.tools)

    def clear_breakpoints(self) -> None:
        """Remove every breakpoint."""
        self._gate.breakpoints = ()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, once the run has ended. Raises `TimeoutError` after `timeout` seconds."""
        return self._loop.wait(timeout)

    def stop(self) -> Result:
        """Halt the robot, end the run as `stopped` unless it has ended, and return its result.

        A pending call is dropped. A listener or a breakpoint gets the result so far.
        """
        self._ledger.end("stopped")
        if self._gate.depends_on_caller and not self.done:
            return self._loop.episode.result
        return self.wait()

    def fork(
        self,
        at: int = -1,
        *,
        say: str | None = None,
        paused: bool = False,
        break_on: Breakpoints = None,
        **options: Any,
    ) -> Run:
        """Stop this run, and start another from its world and conversation, on a new branch.

        Args:
            at: After this many calls of this run's branch. -1 is wherever the session is now.
            say: A hint, which the planner hears before its first turn.
            paused: As for `Session.start`.
            break_on: The same.
            **options: Changes to this run's options, such as another `model` or `planner`.
        """
        live, loop, episode = self.session._live, self._loop, self._loop.episode
        if live.episode is not episode:
            raise UsageError("That run's episode is over: the session has been reset.")
        if live.loop is not loop:
            live.require_idle("fork")
        tree = episode.tree
        left = self.done and not tree.holds(loop.last)
        target = last_id(tree.path_to(loop.last) if left else list(tree.path), at)
        keywords = option_inheritance.for_fork(loop.keywords, options)
        other = live.create_run(self.session.options, keywords, paused, break_on, say)
        if not self.done:
            self._gate.require_free_thread()
            self.stop()

        def place() -> Sequence[CallRecord]:
            episode.checkout(tree.head if at == -1 else target)
            return self._known_calls()

        live.begin(self.session, other, place)
        return Run(self.session, other)

    def _known_calls(self) -> Sequence[CallRecord]:
        """The current branch's calls, without those from before this run began afresh."""
        tree, first = self._loop.episode.tree, self._loop.first
        return tree.path[tree.depth(first) :] if tree.holds(first) else tree.path

    def _merged(self, passage: PendingCall, arguments: dict[str, Any]) -> ValidatedCall:
        old, asked = passage.request, passage.asked
        given = {**old.arguments, **arguments}
        # An argument that the tool lacks can be removed too, if the planner gave it.
        kept = {k: v for k, v in given.items() if v is not None or k not in old.arguments}
        request = self._loop.toolkit.check(old.tool, kept, old.cell)
        if request.error:
            raise request.error
        return (
            request if request == asked else dataclasses.replace(request, proposed=asked.arguments)
        )

    def _note(self, what: str) -> None:
        self._owner.submit(lambda: self._ledger.add_intervention(what))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other._loop is self._loop

    def __hash__(self) -> int:
        return hash(self._loop)

    def __repr__(self) -> str:
        state = "paused" if self.paused else "running"
        if ending := self._ledger.ending:
            state = f"ended: {ending.reason}"
        elif pending := self.pending:
            state = f"paused before {pending.code}"
        loop = self._loop
        return f"<Run of {loop.options.planner} on {loop.episode.result.episode}: {state}>"
