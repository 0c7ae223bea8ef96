"""A person's hold on a run: step it, steer it, stop it, fork it."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from rpent_nb._util.display import LiveDisplay
from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.errors import ToolError, UsageError, short_repr
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.proposal import Breakpoint, Breakpoints, Proposal, check_breakpoints
from rpent_nb.record.result import Result
from rpent_nb.record.trace import format_call
from rpent_nb.runner import intervention_messages
from rpent_nb.runner.debugger import PendingCall
from rpent_nb.runner.supervisor import RunSupervisor
from rpent_nb.session.controller import Destination, EpisodeController, check_message
from rpent_nb.session.run_keywords import RunKeywords
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import Preview, ToolResult

if TYPE_CHECKING:
    from rpent_nb.session.session import Session


class Run(LiveDisplay):
    """A run in progress or over. `Session.start` makes one. Any thread may use it.

    `step`, `preview`, `edit` and `reject` act on the pending call. If a paused run's planner is
    still thinking, they wait for that call.
    """

    def __init__(
        self, session: Session, controller: EpisodeController, supervisor: RunSupervisor
    ) -> None:
        self.session, self._controller = session, controller
        self._supervisor, self._debugger, self._run_state = (
            supervisor,
            supervisor.debugger,
            supervisor.run_state,
        )
        self._executor = supervisor.episode.sim_thread.executor

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._supervisor.done

    @property
    def paused(self) -> bool:
        """Whether calls are being held."""
        return self._debugger.paused and not self._run_state.ending

    @property
    def pending(self) -> Proposal | None:
        """The call that is held now, if there is one."""
        return self._debugger.pending

    @property
    def breakpoints(self) -> tuple[Breakpoint, ...]:
        """Those that are set."""
        return self._debugger.breakpoints

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions of the tools that the planner or its code can call, by name."""
        return self._supervisor.calls.reachable_tools

    def next(self, timeout: float | None = None) -> Proposal | None:
        """Wait for a call to be held, by a pause or a breakpoint. None once the run has ended.

        Raises `TimeoutError` after `timeout` seconds.
        """
        proposal = self._debugger.wait(timeout)
        if proposal is None and not self._debugger.depends_on_caller:
            self._supervisor.wait()
        return proposal

    def step(self, timeout: float | None = None) -> ToolResult:
        """Run one call and return its result. The run is paused afterwards.

        A cell runs up to its first `robo` call, which is then pending, and so on to its end.

        Args:
            timeout: The most seconds to wait for the planner to propose it.
        """
        self._debugger.require_free_thread()
        self.pause()
        self._controller.sync()  # So that a bad write to the simulator raises here.
        with self._debugger.holding(timeout) as held:
            self._debugger.release()
        return self._debugger.outcome(held).result

    def preview(self, **arguments: Any) -> Preview:
        """What the pending call would give, with any `arguments` merged in. Nothing changes."""
        with self._debugger.holding() as held:
            request = self._merged(held, arguments) if arguments else held.request
        return self._supervisor.calls.dispatcher.preview(request, raising=False)

    def edit(self, **arguments: Any) -> Proposal:
        """Merge arguments into the pending call. None removes one. The model is told."""
        with self._debugger.holding() as held:
            request = self._merged(held, arguments)
            if request != held.request:
                held.request = request
                self._note(f"edit: {format_call(request.tool, request.arguments)}")
            proposal = self._debugger.describe(held)
        self._executor.call(lambda: None)  # The result says so by the time the caller hears.
        return proposal

    def reject(self, reason: str = "") -> ToolResult:
        """Refuse the pending call. The model gets the error that this returns."""
        if not isinstance(reason, str):
            raise UsageError(f"A reason is text, not {short_repr(reason)}.")
        self._debugger.require_free_thread()
        error = ToolError(intervention_messages.rejection(self._run_state.redact(reason.strip())))
        with self._debugger.holding() as held:
            held.request = dataclasses.replace(held.asked, error=error, rejected=True)
            self._note(f"reject({reason!r})")
            self._debugger.release()
        return self._debugger.outcome(held).result

    def say(self, text: str) -> None:
        """Tell the planner something. It hears before its next turn."""
        text = check_message(text)
        if self._run_state.ending:
            raise UsageError(
                f"The run has ended ({self._run_state.ending.reason}), so nobody hears."
            )
        self._supervisor.calls.post(text)

    def pause(self) -> None:
        """Hold the planner's next call. One that is moving runs to its end."""
        self._debugger.pause()

    def resume(self) -> None:
        """Let the planner go on, up to the next breakpoint."""
        self._debugger.resume()

    def break_on(self, *breakpoints: Breakpoint) -> None:
        """Add breakpoints, each of which pauses the run before a call.

        Args:
            *breakpoints: A tool's name; `"error"`, for the call after one that failed; or a
                function that gets each `Proposal`, and returns true to hold it.
        """
        self._debugger.breakpoints += check_breakpoints(breakpoints, self.tools)

    def clear_breakpoints(self) -> None:
        """Remove every breakpoint."""
        self._debugger.breakpoints = ()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, once the run has ended. Raises `TimeoutError` after `timeout` seconds."""
        return self._supervisor.wait(timeout)

    def stop(self) -> Result:
        """Halt the robot, end the run as `stopped` unless it has ended, and return its result.

        A pending call is dropped. A listener or a breakpoint gets the result so far.
        """
        self._run_state.end("stopped")
        if self._debugger.depends_on_caller and not self.done:
            return self._supervisor.episode.result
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
        controller, old = self._controller, self._supervisor
        if controller.episode is not old.episode:
            raise UsageError("That run's episode is over: the session has been reset.")
        if controller.run is not old:
            controller.require_idle("fork")
        tree = old.episode.tree
        session_has_left = self.done and not tree.holds(old.last)
        head = last_id(tree.path_to(old.last) if session_has_left else list(tree.path), at)
        keywords = RunKeywords(old.keywords).with_changes(options).resolve()
        new = controller.create_run(self.session.options, keywords, paused, break_on, say)
        controller.fork(self.session, old, new, None if at == -1 else Destination(head))
        return Run(self.session, controller, new)

    def _merged(self, held: PendingCall, arguments: dict[str, Any]) -> ValidatedCall:
        old, asked = held.request, held.asked
        given = {**old.arguments, **arguments}
        # An argument that the tool lacks can be removed too, if the planner gave it.
        kept = {k: v for k, v in given.items() if v is not None or k not in old.arguments}
        request = self._supervisor.calls.dispatcher.check(old.tool, kept, old.cell)
        if request.error:
            raise request.error
        return (
            request if request == asked else dataclasses.replace(request, proposed=asked.arguments)
        )

    def _note(self, what: str) -> None:
        self._executor.submit(lambda: self._run_state.add_intervention(what))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other._supervisor is self._supervisor

    def __hash__(self) -> int:
        return hash(self._supervisor)

    def __repr__(self) -> str:
        state = "paused" if self.paused else "running"
        if ending := self._run_state.ending:
            state = f"ended: {ending.reason}"
        elif pending := self.pending:
            state = f"paused before {pending.code}"
        supervisor = self._supervisor
        return (
            f"<Run of {supervisor.options.planner} on {supervisor.episode.result.episode}: {state}>"
        )
