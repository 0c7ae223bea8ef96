"""The functions through which the core shows things: `rpent_nb._util.display.FrontEnd`."""

from collections.abc import Callable
from typing import Any

from rpent_nb.config.types import LOOPBACK
from rpent_nb.run_list import RunList
from rpent_nb.session.exploring.exploration import Exploration
from rpent_nb.session.series import SessionSeries
from rpent_nb.session.session import Session
from rpent_nb.sweeps.results import ATTEMPT, Sweep
from rpent_nb.sweeps.rollouts.results import Rollouts
from rpent_nb.sweeps.vary.series import main_axes
from rpent_nb.widgets._base.assets import in_a_terminal
from rpent_nb.widgets._base.factory import Widget
from rpent_nb.widgets.html.render import to_html as to_html
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.plots.attempts import plot_attempts
from rpent_nb.widgets.plots.rollouts import plot_rollouts
from rpent_nb.widgets.plots.sweep import plot_success
from rpent_nb.widgets.restart.stand_in import display_stand_in
from rpent_nb.widgets.run_browser.browser import RunBrowser
from rpent_nb.widgets.sweep import rollouts
from rpent_nb.widgets.sweep.grid import Grid


def to_mimebundle(subject: Any) -> dict[str, Any]:
    """Return IPython's display data: a browser of runs, a sweep's grid, or else the panel.

    It is empty in a terminal, so that nothing draws.
    """
    if in_a_terminal():
        return {}
    widget: Widget
    if isinstance(subject, RunList):
        widget = RunBrowser(subject)
    elif isinstance(subject, SessionSeries):
        from rpent_nb.widgets.dashboard.series import view_of_series

        widget = view_of_series(subject)
    else:
        widget = Grid(subject) if isinstance(subject, Sweep) else panel_of(subject)
    data = {**widget._repr_mimebundle_(), "text/plain": repr(subject)}
    display_stand_in(widget)
    return data


def sweep_report(sweep: Sweep) -> str:
    """Return a sweep's report, as a whole HTML page."""
    from rpent_nb.widgets.sweep.report import page

    return rollouts.page(sweep) if isinstance(sweep, Rollouts) else page(sweep)


def sweep_plot(sweep: Sweep, by: str | None, ax: Any) -> Any:
    """Draw `Sweep.plot`, and return its Matplotlib axes."""
    if isinstance(sweep, Rollouts) and by in (None, "at"):
        return plot_rollouts(sweep, ax=ax)
    if by is None and sweep.explored:
        by = ATTEMPT
    return plot_success(sweep, by or next(iter(main_axes(sweep.manifest)), "suite"), ax=ax)


def exploration_plot(exploration: Exploration, ax: Any) -> Any:
    """Draw `Exploration.plot`, and return its Matplotlib axes."""
    return plot_attempts(exploration, ax=ax)


def serve_dashboard(
    session: Session | SessionSeries, port: int, host: str = LOOPBACK
) -> Callable[[], str]:
    """Serve a session's panel, unless it is served already.

    Args:
        session: The session to show, or a series of them.
        port: The port. 0 takes a free one.
        host: The address to listen on.

    Returns:
        A function that makes a URL which opens the page once.
    """
    from rpent_nb.widgets.dashboard.server import dashboard_of

    return dashboard_of(session, port, host).ticket
