"""The functions through which the core shows things: `rpent_nb._util.display.FrontEnd`."""

from collections.abc import Callable
from typing import Any

from rpent_nb.run_list import RunList
from rpent_nb.session.session import Session
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.rollouts.results import Rollouts
from rpent_nb.widgets import panel
from rpent_nb.widgets.html.render import to_html as to_html
from rpent_nb.widgets.run_browser import browser
from rpent_nb.widgets.sweep import grid, rollouts


def to_mimebundle(subject: Any) -> dict[str, Any]:
    """Return IPython's display data: a browser of runs, a sweep's grid, or else the panel."""
    if isinstance(subject, RunList):
        return browser.bundle(subject)
    return grid.bundle(subject) if isinstance(subject, Sweep) else panel.bundle(subject)


def sweep_report(sweep: Sweep) -> str:
    """Return a sweep's report, as a whole HTML page."""
    from rpent_nb.widgets.sweep.report import page

    return rollouts.page(sweep) if isinstance(sweep, Rollouts) else page(sweep)


def serve_dashboard(session: Session, port: int) -> Callable[[], str]:
    """Serve a session's panel, unless it is served already.

    Args:
        session: The session to show.
        port: The port on loopback. 0 takes a free one.

    Returns:
        A function that makes a URL which opens the page once.
    """
    from rpent_nb.widgets.dashboard.server import dashboard_of

    return dashboard_of(session, port).ticket
