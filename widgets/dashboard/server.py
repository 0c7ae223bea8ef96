"""The dashboard: a session's panel and the saved runs as a web page, while the session is open."""

import atexit
import sys
import weakref

from rpent_nb.config.types import LOOPBACK
from rpent_nb.errors import UsageError
from rpent_nb.session.series import SessionSeries
from rpent_nb.session.session import Session
from rpent_nb.widgets.dashboard.page_server import PageServer
from rpent_nb.widgets.dashboard.series import SeriesView
from rpent_nb.widgets.dashboard.tabs import DashboardTabs
from rpent_nb.widgets.state.view_model import ViewModel

_dashboards = weakref.WeakKeyDictionary[Session | SessionSeries, PageServer]()


class Dashboard(PageServer):
    """Serves a session's panel until the session closes.

    Args:
        session: The session to show.
        port: The port. 0 takes a free one.
        host: The address to listen on.

    Raises:
        UsageError: If the address or the port can't be used.
    """

    def __init__(self, session: Session, port: int, host: str = LOOPBACK) -> None:
        self._tabs = tabs = DashboardTabs(session)
        self._view_model = view_model = ViewModel.of(session)
        try:
            super().__init__(tabs, port, lambda: view_model.guard(tabs), host)
        except UsageError:
            tabs.close()
            raise
        atexit.register(self.stop)  # A script may end before the session's closing is noticed.
        view_model.attach(self)

    def refresh(self) -> None:
        """Stop the server if the session has closed."""
        if not self._view_model.open:
            self._view_model.detach(self)
            self.stop()
            atexit.unregister(self.stop)
            self._tabs.close()

    def complain(self, text: str) -> None:
        """Do nothing, because the panel shows every error."""


class SeriesDashboard(PageServer):
    """Serves the panel of each session of a series in turn, at one address, until that closes.

    Args:
        series: The sessions to show.
        port: The port. 0 takes a free one.
        host: The address to listen on.

    Raises:
        UsageError: If the address or the port can't be used.
    """

    def __init__(self, series: SessionSeries, port: int, host: str = LOOPBACK) -> None:
        self._series = weakref.ref(series)
        self._view = view = SeriesView(series, DashboardTabs)
        try:
            super().__init__(view, port, view.guard, host)
        except UsageError:
            view.close()
            raise
        series.watch(self._stop_if_closed)

    def _stop_if_closed(self) -> None:
        if (series := self._series()) is None or series.closed:
            self.stop()
            self._view.close()


def dashboard_of(subject: Session | SessionSeries, port: int, host: str = LOOPBACK) -> PageServer:
    """Return a subject's dashboard. If it has none, start one and print its address."""
    if subject not in _dashboards:
        _dashboards[subject] = dashboard = (
            Dashboard(subject, port, host)
            if isinstance(subject, Session)
            else SeriesDashboard(subject, port, host)
        )
        print(f"rpent: the dashboard is at {dashboard.url}", file=sys.stderr, flush=True)
    return _dashboards[subject]
