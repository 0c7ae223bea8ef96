"""Load the front end's files, and carry messages between a part and its views."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import comm
import traitlets
from IPython.core.getipython import get_ipython

from rpent_nb.owner import Closed
from rpent_nb.recording import Recording
from rpent_nb.stage import Frame
from rpent_nb.widgets.viewer import Subject, Viewer

Listener = Callable[[Mapping[str, Any], Sequence[bytes]], None]

_FOLDER = Path(__file__).with_name("front")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


@functools.cache
def script(name: str) -> str:
    """A module with those that it imports put before it, because a widget can carry only one."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        text = (_FOLDER / name).read_text(encoding="utf-8")
        for imported in _IMPORT.findall(text):
            add(imported)
        sources[name] = _IMPORT.sub("", text)

    add(name)
    return "\n".join(sources.values())


@functools.cache
def styles(*names: str) -> str:
    """The theme, and then these sheets."""
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in ("theme.css", *names))


def in_a_terminal() -> bool:
    """Whether IPython runs where no HTML can be shown."""
    shell: Any = get_ipython()
    return bool(shell) and "text/html" not in shell.display_formatter.active_types


def unrecorded() -> dict[str, Any]:
    """Keywords for a widget that keep it out of the state which a batch run of a notebook saves.

    nbconvert would show a saved widget, which is dead without its kernel, in place of the static
    form. It saves only those that announce themselves. A page that connects later asks for all.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None or kernel.get_parent().get("content", {}).get("allow_stdin", True):
        return {}
    return {"comm": comm.create_comm(target_name="jupyter.widget", primary=False)}


class Part(anywidget.AnyWidget):
    """A widget with a front end of its own. A view's message `{type: "x"}` calls `_on_x`.

    Pictures and cards go as messages, not as state, so that a saved notebook stays small.

    Attributes:
        error: What last went wrong.
        listeners: Those outside Jupyter that get its messages too.
    """

    error = traitlets.Unicode().tag(sync=True)

    def __init__(self, subject: Subject) -> None:
        self._viewer = Viewer.of(subject)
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

    def _frame(self, recording: Recording, row: int, size: int | None = None) -> Frame:
        """For use inside `_drawing`."""
        reloads = self._views > 0 and not self._viewer.open
        return dataclasses.replace(recording.frame(row, size), reloads=reloads)

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        """A scene that is freed meanwhile is no fault. The next refresh says what to draw."""
        with self._viewer.guard(self), contextlib.suppress(Closed):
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
