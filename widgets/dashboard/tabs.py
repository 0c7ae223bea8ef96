"""The dashboard's two tabs: the session's panel, and the browser of saved runs."""

from pathlib import Path

from rpent_nb.run_list import runs
from rpent_nb.session.output_location import RUNS
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import JobQueue
from rpent_nb.widgets._base.factory import set_class, set_text, set_visible
from rpent_nb.widgets.heading import describe_activity
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.run_browser.browser import RunBrowser
from rpent_nb.widgets.state.box_view import BoxView


class DashboardTabs(BoxView):
    """A session's panel, and a browser of runs that is read again each time it is opened."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "rp-dashboard")
        factory = self._factory
        self._browser: RunBrowser | None = None
        self._browsing = False
        self._reading = JobQueue()
        self._buttons = (
            factory.button("This episode", lambda: self._choose(browsing=False), "", "rp-tab"),
            factory.button("Saved runs", lambda: self._choose(browsing=True), "", "rp-tab"),
        )
        self._activity = factory.label("rp-badge rp-busy rp-activity")
        self._episode_page = factory.box("rp-page", panel_of(session))
        self._runs_page = factory.box("rp-page", factory.label("rp-note", "Reading the runs…"))
        bar = factory.box("rp-tabs", *self._buttons, self._activity)
        self._fill(bar, self._error, self._episode_page, self._runs_page)
        self._view_model.attach(self)

    def refresh(self) -> None:
        """Show the chosen tab. Beside the runs, say what the hidden session is doing."""
        pages = self._episode_page, self._runs_page
        for index, (button, page) in enumerate(zip(self._buttons, pages, strict=True)):
            set_class(button, "rp-chosen", index == self._browsing)
            set_visible(page, index == self._browsing)
        activity = describe_activity(self._view_model) if self._browsing else ""
        set_text(self._activity, activity and f"This episode: {activity}")

    def close(self) -> None:
        """Close the tabs and the browser. The panel stays, since a notebook may show it too."""
        if browser := getattr(self, "_browser", None):  # `__del__` calls this in any case.
            browser.close()
        super().close()

    def _choose(self, *, browsing: bool) -> None:
        self._browsing = browsing
        self.complain("")
        self._view_model.wake()
        if browsing:
            self._reading.add(self._read_runs)

    def _read_runs(self) -> None:
        with self._view_model.guard(self):
            if self._browser:
                self._browser.reload()
            else:
                self._browser = RunBrowser(runs(self._runs_folder()))
                self._runs_page.children = (self._browser,)

    def _runs_folder(self) -> Path:
        """Return `runs/`, or else the folder that this session's episodes are saved in."""
        default, episode = Path(RUNS).absolute(), self._view_model.episode.folder
        return default if episode is None or episode.is_relative_to(default) else episode.parent
