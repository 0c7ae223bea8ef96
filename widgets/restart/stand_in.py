"""A static output that stands in for a widget once the widget's kernel has gone.

A notebook saves only the id of a widget, so after a restart and a reload JupyterLab has nothing to
show but "model not found". So each display of our widgets comes after an output of plain HTML,
which is kept up to date. Its own style sheet hides it for as long as the widget works.
"""

import contextlib
import datetime
import threading
import time
from collections.abc import Mapping
from typing import Any

import anywidget
import ipywidgets
from ipykernel.zmqshell import ZMQDisplayPublisher
from IPython.core.getipython import get_ipython

from rpent_nb.run_list import RunList
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import in_a_batch_run, load_script
from rpent_nb.widgets._base.background import CoalescingWorker
from rpent_nb.widgets._base.factory import Widget
from rpent_nb.widgets.cameras.widget import Cameras
from rpent_nb.widgets.html import render, tile_images
from rpent_nb.widgets.html.saved_place import SavedPlace
from rpent_nb.widgets.run_browser.browser import RunBrowser
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.box_view import BoxView
from rpent_nb.widgets.state.view_model import ViewModel
from rpent_nb.widgets.sweep.grid import Grid

# An update sends the pictures again, and has the page lay out anew. So it waits for a pause.
_PAUSE_S = 1.5
_MOST_WAIT_S = 10.0


class StandIn(anywidget.AnyWidget):
    """Keeps the stand-in of one displayed widget up to date, until that widget closes.

    It is a widget that is never shown. Its script does what a kernel can't: it updates an output in
    a page that was reloaded, and it notices a kernel that was shut down.

    Args:
        shown: The displayed widget.
        publisher: Sends outputs to the notebook.
    """

    _esm = load_script("stand_in.js")

    def __init__(self, shown: Widget, publisher: ZMQDisplayPublisher) -> None:
        super().__init__()
        self._publisher = publisher
        self._values: Mapping[str, Any] = {}
        self._html = ""
        self._sending = threading.Lock()
        self._in_reloaded_page = False
        self.on_msg(self._on_reloaded)
        shown.observe(lambda _: self.close(), "comm")

    def display(self) -> None:
        """Add the stand-in to the output of the cell that is running."""
        self.update()
        self._publish(update=False)

    def update(self) -> None:
        """Update every copy of the stand-in, if what it says has changed."""
        with self._sending:
            values = self._read()
            if values == self._values or self.comm is None:
                return
            is_displayed, self._values = bool(self._html), values
            now = datetime.datetime.now().strftime("%Y-%m-%d %H:%M")
            self._html = render.render("stand_in.html", **values, seen_at=now)
            if is_displayed:
                self._publish(update=True)
                if self._in_reloaded_page:
                    self._send_to_script()

    def _read(self) -> Mapping[str, Any]:
        """Return the values for `stand_in.html`."""
        raise NotImplementedError

    def _publish(self, *, update: bool) -> None:
        self._publisher.publish(
            {"text/html": self._html, "text/plain": ""},
            metadata={"rpent_stand_in": self.model_id},
            transient={"display_id": self.model_id},
            update=update,
        )

    def _on_reloaded(self, *_: object) -> None:
        self._in_reloaded_page = True
        self._send_to_script()

    def _send_to_script(self) -> None:
        self.send({"id": self.model_id, "html": self._html})


class EpisodeStandIn(StandIn):
    """The stand-in of a panel, of a part, or of a box with parts in it."""

    def __init__(self, shown: Widget, publisher: ZMQDisplayPublisher) -> None:
        super().__init__(shown, publisher)
        self._worker = CoalescingWorker(self._update_after_pause)
        self._changed_at = 0.0
        self._following = contextlib.ExitStack()
        self._follow(shown)
        shown.observe(lambda _: self._follow(shown), "children")  # A panel may swap in a fork.

    def _follow(self, shown: Widget) -> None:
        """Follow the episode of the first cameras in a widget, or else of its first part."""
        if not (parts := _find(shown, Cameras) or _find(shown, BoxView | AnyWidgetView)):
            return
        self._following.close()
        self._part = part = parts[0]
        if isinstance(part, Cameras):
            part.listeners.append(self.refresh)
            self._following.callback(part.listeners.remove, self.refresh)
        part._view_model.attach(self)
        self._following.callback(part._view_model.detach, self)

    def refresh(self, *_message: object) -> None:
        """Ask for an update in the background."""
        if self._html:
            self._changed_at = time.monotonic()
            self._worker.wake()

    def complain(self, text: str) -> None:
        """Do nothing, because the widget shows every error."""

    def close(self) -> None:
        """Stop updating the stand-in."""
        if hasattr(self, "_following"):  # `__del__` calls this even if `__init__` failed.
            self._following.close()
        super().close()

    def _update_after_pause(self) -> None:
        deadline = time.monotonic() + _MOST_WAIT_S
        while (left_s := min(self._changed_at + _PAUSE_S, deadline) - time.monotonic()) > 0:
            time.sleep(left_s)
        with self._part._view_model.guard(self):
            self.update()

    def _read(self) -> Mapping[str, Any]:
        part = self._part
        view_model = part._view_model
        result = view_model.shown_result
        return {
            "title": result.instruction,
            "verdict": result.verdict,
            "solved": result.environment_success,
            "byline": result.byline,
            "pictures": _last_pictures(part) if isinstance(part, Cameras) else {},
            "moment": _describe_moment(view_model),
            "place": SavedPlace.of_episode(view_model.episode, live=not view_model.saved),
        }


class CollectionStandIn(StandIn):
    """The stand-in of a sweep's grid, or of a browser of runs."""

    def __init__(
        self, shown: Widget, publisher: ZMQDisplayPublisher, subject: Sweep | RunList
    ) -> None:
        super().__init__(shown, publisher)
        title = repr(subject).partition("\n")[0].strip("<>")
        self._fixed = {"title": title, "place": SavedPlace.of_collection(subject)}

    def _read(self) -> Mapping[str, Any]:
        return self._fixed


def _last_pictures(cameras: Cameras) -> dict[str, str]:
    """Return the data URLs of what the cameras last showed, by name. It draws nothing."""
    sent = {name: tile_images.jpeg_url(jpeg) for name, jpeg in cameras.last_pictures.items()}
    return sent or dict(zip(("first", "second"), cameras.posters, strict=False))


def _describe_moment(view_model: ViewModel) -> str:
    """Return words for what is in view, unless that is the end of the current branch."""
    cursor = view_model.cursor
    words = [f"Branch {cursor.branch} was in view."] if cursor.branch else []
    if cursor.position is not None and cursor.position < view_model.branch_index.ends[-1]:
        words.append("The pictures are from before its end.")
    return " ".join(words)


def display_stand_in(shown: Widget) -> None:
    """Display the stand-in of a widget that is about to be displayed, if it holds any of ours.

    It does nothing outside a kernel, in a batch run, or while the output is captured.
    """
    publisher = getattr(get_ipython(), "display_pub", None)
    if not isinstance(publisher, ZMQDisplayPublisher) or in_a_batch_run() or shown.comm is None:
        return
    if not hasattr(shown, "_rpent_stand_in"):
        if lists := _find(shown, Grid | RunBrowser):
            subject = lists[0]._sweep if isinstance(lists[0], Grid) else lists[0].shown
            shown._rpent_stand_in = CollectionStandIn(shown, publisher, subject)
        elif _find(shown, BoxView | AnyWidgetView):
            shown._rpent_stand_in = EpisodeStandIn(shown, publisher)
        else:
            return
    shown._rpent_stand_in.display()


def _find(widget: Widget, kind: Any) -> list[Widget]:
    """Return the widgets of a kind among a widget and all that is inside it, outermost first."""
    inside = (found for child in getattr(widget, "children", ()) for found in _find(child, kind))
    return [widget, *inside] if isinstance(widget, kind) else [*inside]


def watch_displays() -> None:
    """Have IPython add a stand-in whenever it displays one of our widgets, or a box with one."""

    def bundle(widget: Widget) -> Any:
        data = widget._repr_mimebundle_()
        display_stand_in(widget)
        return data

    if shell := get_ipython():
        formatter: Any = shell.display_formatter
        for kind in (ipywidgets.Box, AnyWidgetView):
            formatter.mimebundle_formatter.type_printers.setdefault(kind, bundle)
