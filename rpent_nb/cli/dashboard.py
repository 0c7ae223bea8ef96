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
    """Without one, Python would start a text browser in this terminal."""
    on_linux = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return sys.stdout.isatty() and (on_linux or sys.platform == "darwin")


def serve(keywords: Mapping[str, Any]) -> Result:
    """Serve until interrupted, and return the result of the episode that was open then."""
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
                ticket = display.front_end().serve_dashboard(session, options.dashboard_port)
                webbrowser.open(ticket())
            while True:
                with contextlib.suppress(queue.Empty):  # A signal may reach another thread.
                    progress.show([events.get(timeout=0.2)])
        session.close()
        progress.end(session.result)
    return session.result
