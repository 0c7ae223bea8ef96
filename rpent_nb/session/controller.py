"""Starts, forks and rewinds runs on a session's episode, and decides when each is allowed."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb._util.threads import must_not_wait, on_background_thread
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.tool_runner import active_user_tool, require_outside_user_tool
from rpent_nb.errors import StorageError, UsageError, short_repr
from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.call_tree import CallTree, last_id
from rpent_nb.record.proposal import Breakpoints, check_breakpoints
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import RunWriter
from rpent_nb.runner.debugger import PendingCall
from rpent_nb.runner.planner import warn_of_ignored
from rpent_nb.runner.supervisor import RunSupervisor
from rpent_nb.sandbox import backends
from rpent_nb.session.attachment import check_options
from rpent_nb.session.run_keywords import RunKeywords


def check_message(text: object) -> str:
    """Return a person's message to a planner, trimmed. Raises `UsageError` if it is not text."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"say takes some text, not {short_repr(text)}.")
    return text.strip()


@dataclass(frozen=True)
class Destination:
    """A place in the call tree to rewind or fork to.

    Attributes:
        head: The id of the last call that is kept, or None for the episode's start.
        branch: The branch to continue from there. None begins a new one.
    """

    head: int | None
    branch: str | None = None

    @classmethod
    def find(cls, tree: CallTree, n: int, branch: str | None) -> Self:
        """Return the place after `n` calls of a branch, by default the current one.

        Raises:
            UsageError: If there is no such branch, or it has fewer calls.
        """
        end = tree.head if branch is None else tree.find(branch)
        # The current branch's calls are at hand, so a rewind need not walk a long trace.
        head = last_id(tree.path if branch is None else tree.path_to(end), n)
        return cls(head, branch if head == end else None)


@dataclass
class EpisodeController:
    """Holds a session's current episode and run.

    It is separate from `Session`, so that a finalizer can close them after the session has been
    garbage-collected.

    Most checks are made twice. The first is immediate, so that the caller does not queue behind a
    moving call. The second is on the simulator thread, where nothing can come between it and the
    change.

    Attributes:
        episode: The current episode.
        run: That episode's latest run.
        last_keywords: The options of the session's latest run, as they were given. They
            remember those of the planners that ran before it.
        resumes_conversation: Whether the next run goes on with the conversation by default. That
            holds for the first run of a reopened session.
        setting_up: While a set-up function works on a temporary episode, the real one's writer.
        keeps_memory: Whether each run copies its memory into its directory.
    """

    episode: Episode
    run: RunSupervisor | None = None
    last_keywords: RunKeywords | None = None
    resumes_conversation: bool = False
    setting_up: RunWriter | None = None
    keeps_memory: bool = True

    def create_run(
        self,
        session_options: Options,
        keywords: Mapping[str, Any],
        paused: bool = False,
        break_on: Breakpoints = None,
        say: str | None = None,
        attempt: Snapshot | None = None,
    ) -> RunSupervisor:
        """Make a run that has not begun, with the arguments of `Session.start` and `RunSupervisor`.

        Raises:
            UsageError: If anything is wrong with the arguments. Nothing has changed then.
        """
        run = RunSupervisor(self.episode, keywords, session_options, attempt, self.keeps_memory)
        for name, spec in CATALOG.items():
            value = getattr(session_options, name)
            if spec.info.scope == "episode" and getattr(run.options, name) != value:
                raise UsageError(
                    f"A run can't change {name} from {short_repr(value)}. Give it to "
                    "reset() or to a new session."
                )
        check_options(self.episode.sim_thread.robot, run.options)
        run.hint = None if say is None else check_message(say)
        run.debugger.paused = bool(paused)
        run.debugger.breakpoints = check_breakpoints(break_on, run.calls.reachable_tools)
        warn_of_ignored(run.planner, run.given)
        if run.options.runs_code:
            backends.announce(backends.choose(run.options))
        return run

    def begin(
        self, session: object, run: RunSupervisor, prepare: Callable[[], Sequence[CallRecord]]
    ) -> None:
        """Begin a run.

        Args:
            session: Kept alive for as long as the run can go on by itself.
            run: From `create_run`.
            prepare: Called first, on the simulator thread. It returns the calls whose conversation
                the run goes on with, or none for a new conversation.
        """

        def job() -> None:
            self.require_idle("start another")
            run.episode.record_external_writes()
            run.begin(session, prepare())
            earlier = self.last_keywords.by_planner if self.last_keywords else None
            self.last_keywords = RunKeywords(run.keywords, earlier=earlier)
            self.run, self.resumes_conversation = run, False
            run.episode.events.notify_changed()

        executor = self.episode.sim_thread.executor
        try:
            executor.call(job)
        except KeyboardInterrupt:  # The caller never gets this run, so nobody else would stop it.
            run.run_state.end("stopped")
            if executor.call(lambda: self.run is run):
                run.wait()
            raise

    def fork(
        self,
        session: object,
        old: RunSupervisor | None,
        new: RunSupervisor,
        destination: Destination | None,
    ) -> None:
        """Stop a run, and begin another on a new branch, with the conversation that led to it.

        Args:
            session: As for `begin`.
            old: The run whose conversation is continued, if there has been one.
            new: From `create_run`.
            destination: None stays wherever the robot is once `old` has stopped.

        Raises:
            UsageError: If the robot can't go there. `old` has not been stopped then.
        """
        episode = self.episode
        if destination:
            episode.require_reachable(destination.head, "fork from there")
        if old and not old.done:
            old.debugger.require_free_thread()
            old.run_state.end("stopped")
            old.wait()

        def prepare() -> Sequence[CallRecord]:
            head = destination.head if destination else episode.tree.head
            episode.checkout(head, action="fork from there", fork=True)
            tree = episode.tree
            # Calls from before `old` began its own conversation are not part of that one.
            if old and tree.holds(old.first):
                return tree.path[tree.depth(old.first) :]
            return tree.path

        self.begin(session, new, prepare)

    def checkout(self, action: str, find: Callable[[CallTree], Destination]) -> None:
        """Take the episode to another place. The robot must be standing still.

        Args:
            action: What the user asked for, for errors, such as "rewind".
            find: Gives the place. It is called on the simulator thread.
        """

        def job() -> PendingCall | None:
            episode = self.episode
            self._require_still(action)
            with contextlib.suppress(UsageError):  # A bad write has been undone, which is enough.
                episode.record_external_writes()
            checkouts, destination = episode.checkouts, find(episode.tree)
            episode.checkout(destination.head, destination.branch, action)
            if self.run and episode.checkouts != checkouts:
                return self.run.debugger.release_stale_call()
            return None

        self._require_still(action)
        stale = self.episode.sim_thread.executor.call(job)
        if stale and self.run and not self.run.debugger.depends_on_caller:
            self.run.debugger.settle(stale)
        self.require_saved()

    def require_saved(self) -> None:
        """If the run directory is behind, catch up, or else raise `StorageError`."""
        episode = self.episode
        if episode.write_error is None:
            return
        if episode.sim_thread.closed:  # All that is left to write is in memory.
            episode.require_saved()
        else:
            episode.sim_thread.executor.call(episode.require_saved)

    def require_idle(self, action: str) -> None:
        """Raise `UsageError`, which names `action`, unless the latest run is over."""
        self.episode.sim_thread.executor.require_own_process()
        require_outside_user_tool(self.episode.sim_thread, "start a run, or reset")
        if self.setting_up:
            raise UsageError("A set-up function can't start a run, or reset. It may call tools.")
        if self._active_run():
            raise UsageError(
                f"A run is in progress. Wait for it or stop it (latest_run.stop()), then {action}."
            )

    def sync(self) -> None:
        """Record and save whatever has been done directly to the simulator.

        A failed write does not raise here, so that the episode can still be looked at.
        """

        def job() -> None:
            if self.episode.is_closed:  # The robot failed in the reset that followed it.
                return
            self.episode.record_external_writes()
            self.episode.states.capture()  # In case the cameras failed when it was reached.
            self.episode.save()

        sim_thread = self.episode.sim_thread
        if active_user_tool(sim_thread) is None:  # What a tool writes is part of its own call.
            with contextlib.suppress(SessionClosedError, StorageError):
                sim_thread.executor.call(job)

    def close(self) -> None:
        """Stop any run, save, and free the simulator. In a forked child, it does nothing."""
        if self.episode.sim_thread.executor.is_inherited:
            return
        run = self.run if self.run and not self.run.done else None
        if run:
            run.run_state.end("stopped")
        # The garbage collector calls this on any thread, even one that closing has to wait for.
        is_drawing = must_not_wait() or self.episode.sim_thread.on_render_copy_thread
        if is_drawing or (run and on_background_thread()):
            threading.Thread(target=self.close, daemon=True).start()
            return
        if run:
            run.wait()
        try:
            self.episode.sim_thread.close(self.episode.close)
        finally:
            self.episode.events.notify_changed()

    def _active_run(self) -> RunSupervisor | None:
        """Return the run in progress. One that is only winding down is waited for."""
        run = self.run
        if run and not run.done and run.run_state.ending and not run.debugger.depends_on_caller:
            run.wait()
        return run if run and not run.done else None

    def _require_still(self, action: str) -> None:
        require_outside_user_tool(self.episode.sim_thread, action)
        run = self._active_run()
        if run and not run.debugger.paused:
            raise UsageError(f"A run is in progress. Pause it or stop it, then {action}.")
        if self.episode.in_call or (run and not run.debugger.still):
            raise UsageError(f"A call is in progress. Wait for it to end, then {action}.")
