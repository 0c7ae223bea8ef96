"""`SessionSeries`: sessions that follow one another because somebody else begins each episode."""

import abc
import html
from collections.abc import Callable

from rpent_nb._util.display import LiveDisplay
from rpent_nb._util.live import LiveObject
from rpent_nb.session.session import Session


class SessionSeries(LiveObject, LiveDisplay, abc.ABC):
    """The base class of a server that opens a session for each of a client's trials.

    Displaying it in a notebook, or serving it as a dashboard, shows the latest session's panel.

    Attributes:
        session: The session of the trial in progress, or else of the last one. None before the
            first.
        status: What is going on, in a sentence.
        problem: The latest thing that went wrong outside a run. A new trial clears it.
        in_trial: Whether `end_trial` has a trial to end.
        closed: Whether no session will follow.
    """

    _send_instead = "Send its results."

    def __init__(self) -> None:
        self.session: Session | None = None
        self.status = self.problem = ""
        self.in_trial = self.closed = False
        self._watchers: list[Callable[[], object]] = []

    @abc.abstractmethod
    def end_trial(self) -> None:
        """Stop any run, and have the client judge the scene as it stands. This does not wait."""

    def watch(self, watcher: Callable[[], object]) -> None:
        """Have a function called, on any thread, whenever one of the attributes has changed."""
        self._watchers.append(watcher)

    def _announce(self) -> None:
        for watcher in list(self._watchers):
            watcher()

    def _repr_html_(self) -> str:
        return self.session._repr_html_() if self.session else f"<p>{html.escape(self.status)}</p>"


def halt_run(session: Session) -> None:
    """End a session's run as `stopped`, without waiting for a step that the robot still owes."""
    if run := session._controller.run:
        run.run_state.end("stopped")


def end_run(session: Session, error: Exception | None) -> None:
    """End a session's run, if one is in progress, because the robot takes no more steps.

    Args:
        session: The session.
        error: What went wrong with the robot. Without one, the run ends as `episode_steps`.
    """
    if run := session._controller.run:
        if error:
            run.run_state.fail(error)
        else:
            run.run_state.end("episode_steps")
        run.wait()


def record_report(session: Session, solved: bool | None, notes: list[str]) -> None:
    """Record what a robot reported outside any step. This makes the run directory.

    Args:
        session: The session, which has no run in progress.
        solved: The simulator's verdict, or None if it gave none.
        notes: Lines for `run.log`.
    """
    episode = session._episode

    def record() -> None:
        episode.writer.keep()
        for note in notes:
            episode.writer.log(note)
        if solved is not None:
            episode.record_verdict(solved)
        episode.save()

    episode.sim_thread.executor.call(record)
