"""A session's episode and its run, and what may be done to the one while the other goes on."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import Options
from rpent_nb.env.sim_thread import TWIN_THREAD
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.tool_runner import active_user_tool, require_outside_user_tool
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.record.proposal import Breakpoints, check_breakpoints
from rpent_nb.record.trace import CallRecord
from rpent_nb.runner import planner as planners
from rpent_nb.runner.debugger import PendingCall
from rpent_nb.runner.supervisor import RunSupervisor
from rpent_nb.sandbox import backends


def check_message(text: object) -> str:
    """What a person says to a planner, trimmed."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"say takes some text, not {short_repr(text)}.")
    return text.strip()


@dataclass
class EpisodeController:
    """What must be wound up. It is apart from the session, so that a dropped one can close.

    A check is made twice: at once, so that the caller does not queue behind a moving call, and
    again on the owner thread, where nothing can come between it and the deed.

    Attributes:
        loop: The episode's latest run.
        keywords: The options of the session's latest run, as they were given.
    """

    episode: Episode
    loop: RunSupervisor | None = None
    keywords: Mapping[str, Any] | None = None

    def create_run(
        self,
        fixed: Options,
        keywords: Mapping[str, Any],
        paused: bool,
        break_on: Breakpoints,
        say: str | None,
    ) -> RunSupervisor:
        """A run that has not begun. Whatever is wrong with its arguments raises here."""
        loop = RunSupervisor(self.episode, keywords, fixed)
        for name in Options.model_fields:
            value = getattr(fixed, name)
            if Options.flag(name).scope == "episode" and getattr(loop.options, name) != value:
                raise UsageError(
                    f"A run can't change {name} from {short_repr(value)}. Use reset(seed=...), or open "
                    "another session."
                )
        loop.hint = None if say is None else check_message(say)
        loop.gate.paused = bool(paused)
        loop.gate.breakpoints = check_breakpoints(break_on, loop.toolkit.reachable)
        planners.warn_of_ignored(loop.planner, loop.given)
        if loop.options.runs_code:
            backends.announce(backends.choose(loop.options))
        return loop

    def begin(
        self, session: object, loop: RunSupervisor, place: Callable[[], Sequence[CallRecord]]
    ) -> None:
        """Begin a run. `place` runs first, and gives the calls that its history is drawn from."""

        def job() -> None:
            self.require_idle("start another")
            loop.episode.record_external_writes()
            loop.begin(session, place())
            self.loop, self.keywords = loop, loop.keywords
            loop.episode.events.notify_changed()

        owner = self.episode.stage.owner
        try:
            owner.call(job)
        except KeyboardInterrupt:  # Nobody will get this run, so nobody else would stop it.
            loop.ledger.end("stopped")
            if owner.call(lambda: self.loop is loop):
                loop.wait()
            raise

    def move(self, action: str, job: Callable[[Episode], None]) -> None:
        """Take the episode to another place, which needs the robot to stand still."""

        def checked() -> PendingCall | None:
            self._require_still(action)
            with contextlib.suppress(UsageError):  # A bad write has been undone, which will do.
                self.episode.record_external_writes()
            jumps = self.episode.jumps
            job(self.episode)
            return (
                self.loop.gate.release_stale_call()
                if self.loop and self.episode.jumps != jumps
                else None
            )

        self._require_still(action)
        overtaken = self.episode.stage.owner.call(checked)
        if overtaken and self.loop and not self.loop.gate.depends_on_caller:
            self.loop.gate.settle(overtaken)

    def require_idle(self, action: str) -> None:
        """Raise unless the latest run is over."""
        require_outside_user_tool(self.episode.stage, "start a run, or reset")
        if self._running():
            raise UsageError(
                f"A run is in progress. Wait for it or stop it (latest_run.stop()), then {action}."
            )

    def sync(self) -> None:
        """Record and save what was done directly to the simulator."""

        def job() -> None:
            self.episode.record_external_writes()
            self.episode.save()

        if (
            active_user_tool(self.episode.stage) is None
        ):  # What a tool writes is part of its own call.
            with contextlib.suppress(SessionClosedError):
                self.episode.stage.owner.call(job)

    def close(self) -> None:
        """Stop any run, save, and free the simulator."""
        loop = self.loop if self.loop and not self.loop.done else None
        if loop:
            loop.ledger.end("stopped")
        # A dropped session is collected on any thread, be it one that closing has to wait for.
        name = threading.current_thread().name
        if name == TWIN_THREAD or (loop and name.startswith("rpent-")):
            threading.Thread(target=self.close, daemon=True).start()
            return
        if loop:
            loop.wait()
        try:
            self.episode.stage.close(self.episode.close)
        finally:
            self.episode.events.notify_changed()

    def _running(self) -> RunSupervisor | None:
        """The run in progress. One that is only winding down is waited for."""
        loop = self.loop
        if loop and not loop.done and loop.ledger.ending and not loop.gate.depends_on_caller:
            loop.wait()
        return loop if loop and not loop.done else None

    def _require_still(self, action: str) -> None:
        require_outside_user_tool(self.episode.stage, action)
        loop = self._running()
        if loop and not loop.gate.paused:
            raise UsageError(f"A run is in progress. Pause it or stop it, then {action}.")
        if self.episode.in_call or (loop and not loop.gate.still):
            raise UsageError(f"A call is in progress. Wait for it to end, then {action}.")
