"""A list or a grid whose items open in its place, under a bar that leads back."""

import contextlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import ipywidgets
import traitlets

from rpent_nb._util.sanitize import printable
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.widgets._base.assets import batch_run_keywords, load_script, styles
from rpent_nb.widgets._base.background import JobQueue, finish_before_exit
from rpent_nb.widgets._base.factory import Widget, set_visible
from rpent_nb.widgets._base.messenger import Messenger
from rpent_nb.widgets.html.tile_images import THUMBNAIL
from rpent_nb.widgets.panel import Panel
from rpent_nb.widgets.state.view_model import ViewModel

LOADING = "Loading the scene…"


class Opened(NamedTuple):
    """An item that is open.

    Attributes:
        widget: What shows it.
        saved: The run, if `widget` is its `Panel`, which does not keep it alive.
    """

    widget: Widget
    saved: SavedRun | None = None


class _Bar(Messenger):
    _esm, _css = load_script("drilldown.js"), styles("drilldown.css")

    back = traitlets.Unicode().tag(sync=True)  # The text of the button that leads back.
    title = traitlets.Unicode().tag(sync=True)  # What is open, or is being opened.
    in_front = traitlets.Bool().tag(sync=True)  # Whether that is in the index's place.
    doing = traitlets.Unicode().tag(sync=True)
    resume = traitlets.Unicode().tag(sync=True)  # Where the run in view can be continued from.


class Drilldown(ipywidgets.VBox):
    """The base class of `Grid` and `RunBrowser`.

    Args:
        index: The list or the grid. It gets the message `returned` when it comes back into sight.
        back: The text of the button that leads back to it.
    """

    children: tuple[Widget, ...]
    _model_name = traitlets.Unicode("BoxModel").tag(sync=True)  # The dashboard knows only this box.

    def __init__(self, index: Messenger, back: str) -> None:
        self._index = index
        # JupyterLab ignores a change to an anywidget's classes, so it is this box that is hidden.
        self._index_box = ipywidgets.Box([index], _dom_classes=["rp-index"], **batch_run_keywords())
        handlers = {"back": self.back, "forward": self._bring_forward, "resume": self._resume}
        self._bar = _Bar(handlers, back=back)
        self._opened: Opened | None = None
        self._watcher: _MomentWatcher | None = None
        self._turn = 0  # Counts what has been asked for, so that a late answer can be dropped.
        self._swapping = threading.RLock()
        super().__init__(
            [self._bar, self._index_box], _dom_classes=["rp-drilldown"], **batch_run_keywords()
        )

    @property
    def panel(self) -> Panel | None:
        """The `Panel` of the run that is open, or None."""
        opened = self._opened
        return opened.widget if opened and opened.saved else None

    def back(self) -> None:
        """Close what is open, as the button that leads back does.

        A run that has been continued is only hidden. It stays live until another is opened.
        """
        with self._swapping:
            if self._opened and self._holds_session():
                set_visible(self._opened.widget, False)
            else:
                self._discard()
            self._bar.in_front = False
            set_visible(self._index_box, True)
            self._index.post({"type": "returned"})

    def close(self) -> None:
        """Remove it from the page, with whatever is open in it."""
        if hasattr(self, "_swapping"):  # `__del__` calls this even if `__init__` failed.
            with self._swapping:
                if self.comm is not None:
                    self._discard()
                for part in (self._index_box, self._index, self._bar):
                    part.close()
        super().close()

    def _holds_session(self) -> bool:
        """Return whether a run in it has been continued."""
        if self._opened and isinstance(inner := self._opened.widget, Drilldown):
            return inner._holds_session()
        return bool(self.panel and self.panel.fork)

    def _show(self, title: str, opened: Opened) -> None:
        """Show an item in the index's place now."""
        with self._swapping:
            self._place(self._begin(title, ""), opened)

    def _show_soon(self, title: str, doing: str, make: Callable[[], Opened]) -> None:
        """Say at once what is being opened, and open it in the background."""
        turn = self._begin(title, doing)

        def job() -> None:
            self._place(turn, opened := finish_before_exit(make))
            if opened.saved and turn == self._turn:
                self._load_scene(turn, opened.saved)

        self._in_background(turn, job)

    def _begin(self, title: str, doing: str) -> int:
        with self._swapping, self._bar.hold_sync():
            self._discard()
            self._bar.title, self._bar.doing = printable(title), doing
            self._bring_forward()
            return self._turn

    def _bring_forward(self) -> None:
        with self._swapping:
            set_visible(self._index_box, False)
            if self._opened:
                set_visible(self._opened.widget, True)
            self._bar.in_front = True

    def _place(self, turn: int, opened: Opened) -> None:
        with self._swapping:
            if turn != self._turn:
                opened.widget.close()
                return
            self._opened = opened
            self.children = (self._bar, self._index_box, opened.widget)
            if opened.saved:
                self._watcher = _MomentWatcher(opened.widget, opened.saved, self._bar)

    def _discard(self) -> None:
        """Close what is open, and forget what is being opened."""
        self._turn += 1
        old, self._opened = self._opened, None
        if self._watcher:
            self._watcher.stop()
            self._watcher = None
        self.children = (self._bar, self._index_box)
        self._bar.title = self._bar.doing = self._bar.resume = self._bar.error = ""
        if old:
            if old.saved:
                old.widget._close_copy()
            old.widget.close()

    def _load_scene(self, turn: int, saved: SavedRun) -> None:
        """Load the scene that a panel is about to draw on, and say so until that is done."""
        self._say(turn, LOADING)
        with contextlib.suppress(Exception):  # The panel says why it can't draw.
            frame = EpisodeView(saved).frame(saved.last_row, THUMBNAIL)
            finish_before_exit(lambda: frame.render(next(iter(frame))))

    def _resume(self) -> None:
        """Open a session on a copy of the run in view, from the branch and the moment in view."""
        panel, watcher = self.panel, self._watcher
        if panel and watcher and not panel.fork and not self._bar.doing:
            step, branch = watcher.moment()
            self._bar.doing, self._bar.error = LOADING, ""

            def job() -> None:
                panel._open_copy(step, branch)
                if watcher is self._watcher:
                    watcher.refresh()

            self._in_background(self._turn, job)

    def _in_background(self, turn: int, job: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception as error:
                if turn == self._turn:
                    self._bar.complain(error)
            finally:
                self._say(turn, "")

        JobQueue().add(guarded)

    def _say(self, turn: int, doing: str) -> None:
        with self._swapping:
            if turn == self._turn:
                self._bar.doing = doing


class _MomentWatcher:
    """Keeps a bar's `resume` in step with the branch and the moment that a panel shows."""

    def __init__(self, panel: Panel, saved: SavedRun, bar: _Bar) -> None:
        self._panel, self._bar = panel, bar
        self._can_resume = saved.began and "restorable" in saved.result.storage.capabilities
        self._view_model = ViewModel.of(saved)
        self._view_model.attach(self)
        panel.observe(self._on_swap, "children")

    def moment(self) -> tuple[int, str]:
        """Return how many calls have ended by the moment in view, and the branch's name."""
        view_model = self._view_model
        cursor, ends = view_model.cursor, view_model.branch_index.ends
        if cursor.position is None:
            return len(ends) - 1, view_model.branch
        if cursor.n is not None and cursor.n < len(ends) and ends[cursor.n] == cursor.position:
            return cursor.n, view_model.branch
        n, _, _ = view_model.branch_index.locate(cursor.position)
        return n - (ends[n] > cursor.position), view_model.branch

    def refresh(self) -> None:
        """Say on the bar where the run would go on from."""
        step, branch = self.moment()
        words = f"after call {step}" if step else "at the start"
        if len(self._view_model.result.storage.branches) > 1:
            words += f" of {branch}"
        self._bar.resume = printable(words) if self._can_resume and not self._panel.fork else ""

    def complain(self, text: str) -> None:
        """Do nothing, because the panel shows every error."""

    def stop(self) -> None:
        """Stop following the panel."""
        self._view_model.detach(self)
        self._panel.unobserve(self._on_swap, "children")

    def _on_swap(self, _change: object) -> None:
        self._view_model.wake()
