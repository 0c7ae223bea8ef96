"""The view of a server that opens a session for each trial: its status, and the latest panel."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager

import ipywidgets

from rpent_nb.session.series import SessionSeries
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.assets import batch_run_keywords
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, set_text, set_visible
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.state.view_model import ViewModel

_views = weakref.WeakKeyDictionary[SessionSeries, "SeriesView"]()


class SeriesView(ipywidgets.Box):
    """A line of status with a button that ends the trial, above a view of the latest session.

    Args:
        series: What to follow.
        view_of: Makes the view of one session. It is closed when the next session begins.
    """

    def __init__(self, series: SessionSeries, view_of: Callable[[Session], Widget]) -> None:
        classes = ["rp", "rp-dashboard", "mathjax_ignore", "tex2jax_ignore"]
        super().__init__(_dom_classes=classes, **batch_run_keywords())
        self._series, self._view_of = weakref.ref(series), view_of
        self._session: Session | None = None
        self._view: Widget | None = None
        self._refreshing = threading.Lock()
        self._factory = factory = WidgetFactory(contextlib.nullcontext)
        self._status, self._problem = factory.label("rp-note"), factory.label("rp-error")
        self._end = factory.button(
            "End trial", self._end_trial, "Have the client judge the scene as it stands"
        )
        self._header: tuple[Widget, ...] = (
            factory.styles(),
            factory.box("rp-field", self._status, self._end),
            self._problem,
        )
        self.children = self._header
        series.watch(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        """Show the present status, and swap in the latest session's view."""
        with self._refreshing:
            if self.comm is None or (series := self._series()) is None:
                return
            set_text(self._status, series.status)
            set_text(self._problem, series.problem)
            set_visible(self._end, series.in_trial)
            if (session := series.session) and session is not self._session:
                # A dashboard's view holds the panel, and leaves it open.
                outdated = [self._view, panel_of(self._session)] if self._session else []
                self._session, self._view = session, self._view_of(session)
                self.children = (*self._header, self._view)
                for widget in filter(None, outdated):
                    widget.close()

    def guard(self) -> AbstractContextManager[None]:
        """Catch any exception in the block, and show it on the session's view."""
        if self._session is None or self._view is None:
            return contextlib.suppress(Exception)
        return ViewModel.of(self._session).guard(self._view)

    def close(self) -> None:
        """Remove the view from the page."""
        if hasattr(self, "_factory"):  # `__del__` calls this even if `__init__` failed.
            self._factory.close()
        super().close()

    def _end_trial(self) -> None:
        if series := self._series():
            series.end_trial()


def view_of_series(series: SessionSeries) -> SeriesView:
    """Return a notebook's view of a series. Every display of it shows the same widgets."""
    if series not in _views or _views[series].comm is None:
        _views[series] = SeriesView(series, panel_of)
    return _views[series]
