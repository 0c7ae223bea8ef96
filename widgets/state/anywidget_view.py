"""The base class of the widgets that exchange messages with their own JavaScript."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import anywidget
import traitlets

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.env.frame import CameraImages
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.assets import batch_run_keywords
from rpent_nb.widgets.state.view_model import Subject, ViewModel

Listener = Callable[[Mapping[str, Any], Sequence[bytes]], None]


class AnyWidgetView(anywidget.AnyWidget):
    """A widget with its own JavaScript. A message `{type: "x", ...}` from it calls `_on_x(...)`.

    Images and cards are sent as messages, not as widget state, so that a saved notebook stays
    small.

    Attributes:
        error: The latest error's text, or an empty string.
        listeners: Functions that also get each message and its buffers, such as the dashboard's.
    """

    error = traitlets.Unicode().tag(sync=True)

    def __init__(self, subject: Subject) -> None:
        self._view_model = ViewModel.of(subject)
        super().__init__(**batch_run_keywords())
        self.listeners: list[Listener] = []
        self._view_count = 0
        self.on_msg(self._receive)

    def complain(self, text: str) -> None:
        """Show an error message. An empty one clears it."""
        self.error = text

    def close(self) -> None:
        """Remove the widget from the page, and stop updating it."""
        if hasattr(self, "_view_model"):  # `__del__` calls this even if `__init__` failed.
            self._view_model.detach(self)
            self._view_model.diagnosis.viewers.discard(self)
        super().close()

    def refresh(self) -> None:
        """Update the widget from the view model."""
        raise NotImplementedError

    @property
    def _may_draw(self) -> bool:
        """Whether to draw. With no session that reloads the scene, so a page must be looking."""
        return self._view_model.open or self._view_count > 0

    def _frame(
        self, episode: EpisodeView, state_index: int, size: int | None = None
    ) -> CameraImages:
        """Return a recorded state's images. Draw them inside `_drawing`."""
        reloads = self._view_count > 0 and not self._view_model.open
        return episode.frame(state_index, size).with_scene(
            lambda scene: dataclasses.replace(scene, may_reload=reloads)
        )

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        """Show any error in the block, except a freed scene: the next refresh handles that."""
        with self._view_model.guard(self), contextlib.suppress(SessionClosedError):
            yield

    def _post(self, message: Mapping[str, Any], buffers: Sequence[bytes] = ()) -> None:
        self.send(message, list(buffers))
        for listener in list(self.listeners):
            listener(message, buffers)

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        with self._view_model.guard(self):
            rest = dict(message)
            getattr(self, f"_on_{rest.pop('type')}")(**rest)

    def _on_hello(self) -> None:
        """Count a view that has scrolled into sight on some page."""
        self._view_count += 1
        self._view_model.diagnosis.viewers.add(self)
        self._view_model.wake()

    def _on_bye(self) -> None:
        self._view_count = max(self._view_count - 1, 0)
        if not self._view_count:
            self._view_model.diagnosis.viewers.discard(self)

    def _on_show_fault(self) -> None:
        self._view_model.show_fault()

    def _on_dismiss(self) -> None:
        self.complain("")
