"""The whole panel, which is shown when a notebook displays a session, a run or a saved run."""

import contextlib
import gc
import threading
import time
import weakref
from typing import Any

from rpent_nb.env.loading import LOADING
from rpent_nb.errors import UsageError
from rpent_nb.session.saved_run import SavedRun, load
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import JobQueue, finish_before_exit
from rpent_nb.widgets._base.factory import set_class, set_visible
from rpent_nb.widgets.cameras.widget import Cameras
from rpent_nb.widgets.controls.widget import Controls
from rpent_nb.widgets.goal_view import GoalView
from rpent_nb.widgets.heading import Heading
from rpent_nb.widgets.html import render
from rpent_nb.widgets.state.box_view import BoxView
from rpent_nb.widgets.state.view_model import Subject, ViewModel, source_of
from rpent_nb.widgets.trace_view import TraceView

_COLLECT_AFTER_S = 2.0  # Lets the threads of a closed panel end first.

_panels = weakref.WeakKeyDictionary[object, "Panel"]()
_forks: list["weakref.ref[Session]"] = []  # The sessions that "Fork before this" has opened.


class Panel(BoxView):
    """The cameras, the goal, the trace and the controls, together.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.

    Attributes:
        cameras: The `Cameras` widget.
        goal: The `GoalView` widget.
        trace: The `TraceView` widget.
        controls: The `Controls` widget, or None for a saved run.
        fork: The `Session` that "Fork before this" has opened in place of a saved run or a closed
            session, or None.

    Raises:
        UsageError: If `subject` is anything else.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, "rp-panel")
        factory = self._factory
        self._source = weakref.ref(source_of(subject))
        self.cameras, self.trace = Cameras(subject), TraceView(subject)
        self.trace.open_copy = self._open_copy
        self.goal = GoalView(subject)
        self.fork: Session | None = None
        self._fork_panel: Panel | None = None
        self._swapping = threading.RLock()
        self.controls = None if self._view_model.saved else Controls(subject)
        self._heading = Heading(self._view_model, factory)
        self._main = factory.box(
            "rp-main",
            factory.box("rp-area-cameras", self.cameras, self.goal),
            factory.box("rp-area-controls", *filter(None, [self.controls])),
            factory.box("rp-area-trace", self.trace),
        )
        self._own_parts = *self._heading.boxes, self._error, self._main
        self._fill(*self._own_parts)
        self._view_model.attach(self)

    def show_call(self, n: int, position: int | None = None) -> None:
        """Select a call's card, scroll to it, and move the timeline there.

        It may be called before the panel is displayed.

        Args:
            n: The call's number on the branch in view, from 1.
            position: Where to put the timeline, such as a `Diagnosis.position`. By default, at the
                end of the call.

        Raises:
            UsageError: If the branch has no such call or position.
        """
        self._view_model.show_call(n, position)

    def refresh(self) -> None:
        """Update the heading and the layout from the view model."""
        view_model = self._view_model
        self._heading.refresh()
        set_class(self._main, "rp-viewing", not view_model.open)
        set_visible(self._main.children[1], view_model.open)

    def close(self) -> None:
        """Remove the panel and its parts from the page."""
        # `__del__` calls this even if `__init__` failed.
        with getattr(self, "_swapping", contextlib.nullcontext()):
            for name in ("cameras", "goal", "trace", "controls", "_fork_panel"):
                if part := getattr(self, name, None):
                    part.close()
            self.fork = self._fork_panel = None
            super().close()

    def _open_copy(self, step: int, branch: str) -> None:
        """Open a session on a copy of the run, after some calls, and show it in the run's place."""
        saved = self._source()
        if not isinstance(saved, SavedRun):
            saved = load(self._view_model.directory)
        with self._view_model.announce(LOADING):
            session = finish_before_exit(lambda: saved.session(step=step, branch=branch))
        with self._swapping:
            if self.comm is None:  # The panel was closed while the scene loaded.
                session.close()
                return
            self._close_copy()
            self.fork, self._fork_panel = session, Panel(session)
            _forks[:] = [*(fork for fork in _forks if fork()), weakref.ref(session)]
            factory = self._factory
            note = (
                f"This is a copy, from just before call {step + 1}. "
                "In code, it is rpent_nb.widgets.latest_fork()."
            )
            tip = "Show the original again. What was done in the copy stays saved."
            back = factory.button("Back to the original", self._close_copy, tip)
            bar = factory.box("rp-row rp-fork-bar", factory.label("rp-note", note), back)
            self._fill(bar, self._fork_panel)

    def _close_copy(self) -> None:
        """Show the run itself again. The copy's session closes unless something else holds it."""
        with self._swapping:
            if self._fork_panel:
                self._fill(*self._own_parts)
                self._fork_panel.close()
            if self.fork:
                _collect_later(weakref.ref(self.fork))
            self.fork = self._fork_panel = None

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        self.cameras.set_placeholders()
        data = super()._repr_mimebundle_(**settings)
        with contextlib.suppress(UsageError):  # The panel says what is wrong with a damaged run.
            if source := self._source():
                data["text/html"] = render.to_html(source)
        return data


def _collect_later(dropped: "weakref.ref[Session]") -> None:
    """Collect garbage soon if a dropped session is still alive, since a cycle may hold it.

    Python's own full collection may be minutes away, and the session's scene is large.
    """

    def collect() -> None:
        time.sleep(_COLLECT_AFTER_S)
        if dropped():
            gc.collect()

    JobQueue().add(collect)


def latest_fork() -> Session:
    """Return the session that "Fork before this" last opened, from a saved run in any panel.

    It stays open for as long as that panel shows it, or a variable refers to it.

    Raises:
        UsageError: If there is no such session any more.
    """
    for fork in reversed(_forks):
        if session := fork():
            return session
    raise UsageError('No fork is open. Press "Fork before this" in the panel of a saved run.')


def panel_of(subject: Subject) -> Panel:
    """Return a subject's panel. Every display of one subject shows the same widgets."""
    source = source_of(subject)
    ViewModel.of(source)  # Even for an existing panel: this notes which session was last shown.
    if source not in _panels or _panels[source].comm is None:
        _panels[source] = Panel(source)
    return _panels[source]
