"""The base of the cameras and the trace, which exchange messages with their views."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import anywidget
import traitlets

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.env.frame import CameraImages
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.assets import unrecorded
from rpent_nb.widgets.state.view_model import Subject, ViewModel

Listener = Callable[[Mapping[str, Any], Sequence[bytes]], None]


class AnyWidgetView(anywidget.AnyWidget):
    """A widget with a front end of its own. A view's message `{type: "x"}` calls `_on_x`.

    Pictures and cards go as messages, not as state, so that a saved notebook stays small.

    Attributes:
        error: What last went wrong.
        listeners: Those outside Jupyter that get its messages too.
    """

    error = traitlets.Unicode().tag(sync=True)

    def __init__(self, subject: Subject) -> None:
        self._viewer = ViewModel.of(subject)
        super().__init__(**unrecorded())
        self.listeners: list[Listener] = []
        self._views = 0
        self.on_msg(self._receive)

    def complain(self, text: str) -> None:
        """Show an error."""
        self.error = text

    def close(self) -> None:
        """Remove it from the page, and stop following."""
        if hasattr(self, "_viewer"):  # It is closed when collected, even if it was never made.
            self._viewer.detach(self)
        super().close()

    def refresh(self) -> None:
        """Show the viewer's state."""
        raise NotImplementedError

    @property
    def _may_draw(self) -> bool:
        """Without a session, drawing loads the scene again, so it waits for somebody to look."""
        return self._viewer.open or self._views > 0

    def _frame(self, recording: EpisodeView, row: int, size: int | None = None) -> CameraImages:
        """For use inside `_drawing`."""
        reloads = self._views > 0 and not self._viewer.open
        return recording.frame(row, size).with_scene(
            lambda scene: dataclasses.replace(scene, may_reload=reloads)
        )

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        """A scene that is freed meanwhile is no fault. The next refresh says what to draw."""
        with self._viewer.guard(self), contextlib.suppress(SessionClosedError):
            yield

    def _post(self, message: Mapping[str, Any], buffers: Sequence[bytes] = ()) -> None:
        self.send(message, list(buffers))
        for listener in list(self.listeners):
            listener(message, buffers)

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        with self._viewer.guard(self):
            rest = dict(message)
            getattr(self, f"_on_{rest.pop('type')}")(**rest)

    def _on_hello(self) -> None:
        self._views += 1
        self._viewer.wake()

    def _on_bye(self) -> None:
        self._views = max(self._views - 1, 0)

    def _on_dismiss(self) -> None:
        self.complain("")
