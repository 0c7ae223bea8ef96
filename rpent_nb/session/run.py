"""`Run`, the handle with which a person steps, steers, stops and forks a planner's run."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rpent_nb._util.display import LiveDisplay
from rpent_nb._util.live import LiveObject
from rpent_nb.env import ground_truth
from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.errors import ToolError, UsageError, short_repr
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.proposal import Breakpoint, Breakpoints, Proposal, check_breakpoints
from rpent_nb.record.result import Result, format_folder
from rpent_nb.record.run_record import Retry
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


class Run(LiveObject, LiveDisplay):
    """A planner's run, in progress or ended. `Session.start` returns one. Any thread may use it.

    While the run is paused, the planner's next call is held as `pending`. `step`, `preview`, `edit`
    and `reject` act on that call, and wait for it if the planner is still thinking.

    Attributes:
        session: The session that the run belongs to.
    """

    _send_instead = "Send the result that its wait() returns."

    def __init__(
        self, session: Session, controller: EpisodeController, supervisor: RunSupervisor
    ) -> None:
        self.session, self._controller = session, controller
        self._supervisor = supervisor
        self._debugger = supervisor.debugger
        self._run_state = supervisor.run_state
        self._executor = supervisor.episode.sim_thread.executor

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._supervisor.done

    @property
    def paused(self) -> bool:
        """Whether the planner's calls are being held. False once the run has ended."""
        return self._debugger.paused and not self._run_state.ending

    @property
    def pending(self) -> Proposal | None:
        """The call that is held now, or None."""
        return self._debugger.pending

    @property
    def unheard(self) -> tuple[str, ...]:
        """What `say` was given that the planner has not got yet, oldest first.

        Once the run is `done`, these were never heard. They then include any message whose model
        request got no reply.
        """
        return self._run_state.inbox.unheard

    @property
    def retrying(self) -> Retry | None:
        """The latest failure of the model request that the run waits for, or None."""
        return self._run_state.retrying

    @property
    def breakpoints(self) -> tuple[Breakpoint, ...]:
        """The breakpoints that are set."""
        return self._debugger.breakpoints

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions of the tools that the planner or its code can call, by name."""
        return self._supervisor.calls.reachable_tools

    def next(self, timeout: float | None = None) -> Proposal | None:
        """Wait until a pause or a breakpoint holds a call. This does not run the call.

        Args:
            timeout: The most seconds to wait, or None for no limit.

        Returns:
            The pending call, or None once the run has ended.

        Raises:
            TimeoutError: If no call is held in time.
        """
        proposal = self._debugger.wait(timeout)
        if proposal is None and not self._debugger.depends_on_caller:
            self._supervisor.wait()
        return proposal

    def step(self, timeout: float | None = None) -> ToolResult:
        """Run one call, and leave the run paused.

        A cell runs up to its first `robo` call, which becomes the pending call. Each further step
        runs one of those calls.

        Args:
            timeout: The most seconds to wait for the planner to propose the call, or None for no
                limit.

        Returns:
            The call's result. If the call failed, it has an `error`.

        Raises:
            UsageError: If the run has ended, or the caller is a listener or a breakpoint.
            TimeoutError: If no call is proposed in time.
        """
        self._debugger.require_free_thread()
        self.pause()
        self._controller.sync()  # So that a bad write to the simulator raises here.
        with self._debugger.holding(timeout) as held:
            self._debugger.release()
        return self._debugger.outcome(held).result

    def preview(self, **arguments: Any) -> Preview:
        """Try the pending call, and put the robot back. The call stays pending and unchanged.

        Args:
            **arguments: Changes to try, as for `edit`.

        Returns:
            The result that the call would have, with the end effector's path.

        Raises:
            UsageError: If the run is not paused or has ended, or the robot can't restore its state.
            ToolError: If the changed arguments are invalid.
        """
        ground_truth.note_read("previewed a call")
        with self._debugger.holding() as held:
            request = self._merged(held, arguments) if arguments else held.request
        return self._supervisor.calls.dispatcher.preview(request, raising=False)

    def edit(self, **arguments: Any) -> Proposal:
        """Change the pending call's arguments. The model is told when the call runs.

        The result is marked `intervened`.

        Args:
            **arguments: Merged into the call's arguments. None removes one.

        Returns:
            The edited call, which is still pending.

        Raises:
            UsageError: If the run is not paused, or has ended.
            ToolError: If the changed arguments are invalid. The call then stays as it was.
        """
        with self._debugger.holding() as held:
            request = self._merged(held, arguments)
            if request != held.request:
                held.request = request
                self._record_intervention(f"edit: {format_call(request.tool, request.arguments)}")
            proposal = self._debugger.describe(held)
        self._executor.call(lambda: None)  # Wait until the intervention is recorded.
        return proposal

    def reject(self, reason: str = "") -> ToolResult:
        """Refuse the pending call, so that it does not run. The result is marked `intervened`.

        Args:
            reason: An explanation for the model.

        Returns:
            The result that the model gets, whose `error` includes the reason.

        Raises:
            UsageError: If the run is not paused or has ended, or the caller is a listener or a
                breakpoint.
        """
        if not isinstance(reason, str):
            raise UsageError(f"A reason is text, not {short_repr(reason)}.")
        self._debugger.require_free_thread()
        error = ToolError(intervention_messages.rejection(self._run_state.redact(reason.strip())))
        with self._debugger.holding() as held:
            held.request = dataclasses.replace(held.asked, error=error, rejected=True)
            self._record_intervention(f"reject({reason!r})")
            self._debugger.release()
        return self._debugger.outcome(held).result

    def say(self, text: str) -> None:
        """Send the planner a message, which it gets before its next turn.

        Args:
            text: The message. It is in `unheard` until the planner gets it. Once the planner has
                heard it, the result is marked `intervened`.

        Raises:
            UsageError: If the message is empty or not text, or the run has ended.
        """
        self._run_state.post(check_message(text))

    def pause(self) -> None:
        """Hold the planner's next call. A call that is already running runs to its end."""
        self._debugger.pause()

    def resume(self) -> None:
        """Release the pending call, and let the planner continue up to the next breakpoint."""
        self._debugger.resume()

    def break_on(self, *breakpoints: Breakpoint) -> None:
        """Add breakpoints, each of which pauses the run before a call.

        Args:
            *breakpoints: A tool's name; `"error"`, for the call after one that failed; or a
                function that gets each `Proposal`, and returns true to hold it.

        Raises:
            UsageError: If one is none of those.
        """
        self._debugger.breakpoints += check_breakpoints(breakpoints, self.tools)

    def clear_breakpoints(self) -> None:
        """Remove every breakpoint."""
        self._debugger.breakpoints = ()

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for the run to end. This does not resume a paused run.

        Args:
            timeout: The most seconds to wait, or None for no limit.

        Returns:
            The run's result.

        Raises:
            TimeoutError: If the run has not ended in time.
        """
        return self._supervisor.wait(timeout)

    def stop(self) -> Result:
        """Halt the robot, and end the run as `stopped` unless it has ended already.

        A pending call is dropped.

        Returns:
            The run's result. A listener or a breakpoint can't wait for the end, so it gets the
            result so far.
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
        """Stop this run, and start another from its state and conversation, on a new branch.

        Args:
            at: Fork after this many calls of this run's branch. -1 is wherever the session is now.
            say: A hint, which the planner gets before its first turn.
            paused: Whether to hold the new run's first call.
            break_on: The new run's breakpoints: one or several, as the method `break_on` takes.
            **options: Changes to this run's options, such as another `model` or `planner`.

        Returns:
            The new run, which has started.

        Raises:
            UsageError: If `at` or an option is invalid, the session has been reset, or another run
                is in progress.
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
        """Return the held call with `arguments` merged in and validated."""
        old, asked = held.request, held.asked
        given = {**old.arguments, **arguments}
        # None removes any argument that the planner gave, even one that the tool does not take.
        kept = {
            name: value
            for name, value in given.items()
            if value is not None or name not in old.arguments
        }
        request = self._supervisor.calls.dispatcher.check(old.tool, kept, old.cell)
        if request.error:
            raise request.error
        if request == asked:
            return request
        return dataclasses.replace(request, proposed=asked.arguments)

    def _record_intervention(self, what: str) -> None:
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
        planner, episode = self._supervisor.options.planner, self._supervisor.episode
        folder = format_folder(episode.writer.folder)
        return f"<Run of {planner} on {episode.result.episode}: {state}, {folder}>"


Follow = Callable[[Callable[[], Run]], Result]
"""Sees a run to its end. It is given a function that starts the run, and returns its result."""


def wait_for_run(start: Callable[[], Run]) -> Result:
    """Start a run, and wait for its result. An interrupt stops the run, and is raised again."""
    run = start()
    try:
        return run.wait()
    except KeyboardInterrupt:
        run.stop()
        raise
