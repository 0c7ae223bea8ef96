"""`rpent run --dashboard`: a session that is driven from a page, until Ctrl-C."""

import contextlib
import os
import queue
import sys
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from rpent_nb._util import display
from rpent_nb.cli.progress import TerminalProgress
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import UsageError
from rpent_nb.record.events import Event
from rpent_nb.record.result import Result
from rpent_nb.record.writer import folder_listeners
from rpent_nb.runner.planner import find_planner
from rpent_nb.session.attachment import with_served_episode
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.series import SessionSeries
from rpent_nb.session.session import Session

_Update: TypeAlias = Event | Result | Path


def _has_screen() -> bool:
    """Return whether there is a display. Without one, `webbrowser` would open a text browser."""
    has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return sys.stdout.isatty() and (has_display or sys.platform == "darwin")


def open_in_browser(subject: Session | SessionSeries) -> None:
    """Open the dashboard that a session or a server has already, if there is a screen."""
    if _has_screen():
        make_url = display.front_end().serve_dashboard(subject, 0)
        webbrowser.open(make_url())


@contextlib.contextmanager
def _following(session: Session) -> Iterator[queue.SimpleQueue[_Update]]:
    """Yield a queue of a session's events, its new episodes' results, and new run directories.

    The directories include those of the saved runs that the page reopens, in sessions of their own.
    """
    updates = queue.SimpleQueue[_Update]()
    episode, lock = EpisodeView(session), threading.Lock()

    def note_new_episode() -> None:
        nonlocal episode
        with lock:
            if (current := EpisodeView(session)) != episode:
                episode = current
                updates.put(current.result)

    episode.watch(note_new_episode)
    session.subscribe(updates.put)
    folder_listeners.append(updates.put)
    try:
        yield updates
    finally:
        folder_listeners.remove(updates.put)


def _show(update: _Update, progress: TerminalProgress) -> None:
    if isinstance(update, Result):
        progress.begin(update)
    elif isinstance(update, Path):
        progress.show_folder(update)
    else:
        progress.show([update])


def serve(keywords: Mapping[str, Any]) -> Result:
    """Serve the dashboard until Ctrl-C, and return the result of the episode that is open then.

    Raises:
        UsageError: If the options are invalid, or include `interactive`.
    """
    keywords = with_served_episode(keywords)
    options = Options.build(**keywords)
    if options.interactive:
        raise UsageError("Give --dashboard or --interactive: the page has a box to type in.")
    find_planner(keywords)
    suite = options.suite
    if not (suite or options.bddl):
        suite = robot_registry.make(options.robot).suites()[0]
    with (
        TerminalProgress(spinner=False) as progress,
        Session(**{**keywords, "suite": suite}) as session,
    ):
        with contextlib.suppress(KeyboardInterrupt), _following(session) as updates:
            progress.begin(session.result)
            progress.show_folder(session.result.folder)
            print("Press Run on the page. Ctrl-C here ends the dashboard.", flush=True)
            open_in_browser(session)
            while True:
                # Wake up regularly: a signal delivered to another thread would not end the wait.
                with contextlib.suppress(queue.Empty):
                    _show(updates.get(timeout=0.2), progress)
        session.close()
        progress.end(session.result)
    return session.result
