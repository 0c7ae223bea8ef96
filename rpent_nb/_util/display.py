"""The core's one way to the widgets, taken only when something is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpent_nb.config.options import Options
    from rpent_nb.session.session import Session
    from rpent_nb.sweeps.results import Sweep


class RichDisplay:
    """Gives a class its picture in a notebook."""

    def _repr_html_(self) -> str:
        from rpent_nb.widgets.html.render import to_html

        return to_html(self)


class LiveDisplay(RichDisplay):
    """Gives a class the panel. Its picture stands in wherever widgets can't be shown."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        from rpent_nb.widgets.panel import bundle

        return bundle(self)


def grid(sweep: Sweep) -> dict[str, Any]:
    """A sweep's forms for a notebook."""
    from rpent_nb.widgets.sweep.grid import bundle

    return bundle(sweep)


def report(sweep: Sweep) -> str:
    """A sweep as a whole page."""
    from rpent_nb.widgets.sweep.report import page

    return page(sweep)


def serve(session: Session, options: Options) -> Callable[[], str] | None:
    """If the options ask for a dashboard, see that the session has one.

    What this returns gives an address that leads there once.
    """
    if not options.dashboard:
        return None
    from rpent_nb.widgets.dashboard.server import dashboard_of

    return dashboard_of(session, options.dashboard_port).ticket
