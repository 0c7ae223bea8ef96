"""The whole panel, which is what displaying a session, a run or a saved run gives."""

import contextlib
import weakref
from typing import Any

from rpent_nb.errors import UsageError
from rpent_nb.widgets._base.assets import in_a_terminal
from rpent_nb.widgets._base.factory import mark, show, write
from rpent_nb.widgets.cameras.widget import Cameras
from rpent_nb.widgets.controls.widget import Controls
from rpent_nb.widgets.html import render
from rpent_nb.widgets.state.box_view import BoxView
from rpent_nb.widgets.state.view_model import Subject, ViewModel, source_of
from rpent_nb.widgets.trace_view import TraceView

_panels = weakref.WeakKeyDictionary[object, "Panel"]()


class Panel(BoxView):
    """The cameras, the trace and the controls.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.

    Attributes:
        cameras: Its `Cameras`.
        trace: Its `TraceView`.
        controls: Its `Controls`, or None for a saved run.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, "rp-panel")
        kit, self._source = self._kit, weakref.ref(source_of(subject))
        self.cameras, self.trace = Cameras(subject), TraceView(subject)
        self.controls = None if self._viewer.saved else Controls(subject)
        self._instruction, self._facts = kit.label("rp-instruction"), kit.label("rp-note")
        self._doing, self._verdict = kit.label("rp-badge"), kit.label("rp-badge rp-verdict")
        self._fault = kit.label("rp-fault")
        badges = kit.box("rp-row", self._doing, self._verdict)
        head = kit.box("rp-head", self._instruction, badges, self._facts)
        self._main = kit.box(
            "rp-main",
            kit.box("rp-area-cameras", self.cameras),
            kit.box("rp-area-controls", *filter(None, [self.controls])),
            kit.box("rp-area-trace", self.trace),
        )
        self._fill(head, self._fault, self._error, self._main)
        self._viewer.attach(self)

    def refresh(self) -> None:
        """Show the viewer's state."""
        viewer, result = self._viewer, self._viewer.result
        write(self._instruction, result.instruction)
        write(self._facts, result.byline)
        write(self._doing, _doing(viewer))
        mark(self._doing, "rp-busy", viewer.status.active and not viewer.status.pending)
        mark(self._doing, "rp-held", viewer.status.pending is not None)
        write(self._verdict, result.verdict)
        mark(self._verdict, "rp-solved", result.environment_success)
        write(self._fault, " ".join(filter(None, [result.planner_error, *result.warnings])))
        mark(self._main, "rp-viewing", not viewer.open)
        show(self._main.children[1], viewer.open)

    def close(self) -> None:
        """Remove it and its parts from the page."""
        for name in ("cameras", "trace", "controls"):
            if part := getattr(self, name, None):
                part.close()
        super().close()

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        self.cameras.hang_posters()
        data = super()._repr_mimebundle_(**settings)
        with contextlib.suppress(UsageError):  # The panel says what is wrong with a damaged run.
            if source := self._source():
                data["text/html"] = render.to_html(source)
        return data


def panel_of(subject: Subject) -> Panel:
    """The panel that displaying a subject gives. All its views are of the same widgets."""
    source = source_of(subject)
    ViewModel.of(source)
    if source not in _panels or _panels[source].comm is None:
        _panels[source] = Panel(source)
    return _panels[source]


def bundle(subject: Any) -> dict[str, Any]:
    """A subject's forms for a notebook. A terminal gets none, and so draws nothing."""
    if in_a_terminal():
        return {}
    return {**panel_of(subject)._repr_mimebundle_(), "text/plain": repr(subject)}


def _doing(viewer: ViewModel) -> str:
    status = viewer.status
    if not viewer.open:
        return "saved run" if viewer.saved else "session closed"
    if status.pending:
        return f"paused before call {status.pending.n}"
    if status.active:
        return "waiting for a call" if status.paused else "running"
    return ""
