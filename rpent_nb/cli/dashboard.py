"""`rpent run --dashboard`: a session that is driven from a page, until Ctrl-C."""

import contextlib
import os
import queue
import sys
import webbrowser
from collections.abc import Mapping
from typing import Any

from rpent_nb._util import display
from rpent_nb.cli.progress import TerminalProgress
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import UsageError
from rpent_nb.record.events import Event
from rpent_nb.record.result import Result
from rpent_nb.runner.planner import find_planner
from rpent_nb.session.session import Session


def _has_screen() -> bool:
    """Return whether there is a display. Without one, `webbrowser` would open a text browser."""
    has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return sys.stdout.isatty() and (has_display or sys.platform == "darwin")


def serve(keywords: Mapping[str, Any]) -> Result:
    """Serve the dashboard until Ctrl-C, and return the result of the episode that is open then.

    Raises:
        UsageError: If the options are invalid, or include `interactive`.
    """
    options = Options.build(**keywords)
    if options.interactive:
        raise UsageError("Give --dashboard or --interactive: the page has a box to type in.")
    find_planner(keywords)
    suite = options.suite
    if not (suite or options.bddl):
        suite = robot_registry.make(options.robot).suites()[0]
    events = queue.SimpleQueue[Event]()
    with (
        TerminalProgress(spinner=False) as progress,
        Session(**{**keywords, "suite": suite}) as session,
    ):
        with contextlib.suppress(KeyboardInterrupt):
            session.subscribe(events.put)
            progress.begin(session.result)
            print("Press Run on the page. Ctrl-C here ends the dashboard.", flush=True)
            if _has_screen():
                make_url = display.front_end().serve_dashboard(session, options.dashboard_port)
                webbrowser.open(make_url())
            while True:
                # Wake up regularly: a signal delivered to another thread would not end the wait.
                with contextlib.suppress(queue.Empty):
                    progress.show([events.get(timeout=0.2)])
        session.close()
        progress.end(session.result)
    return session.result
