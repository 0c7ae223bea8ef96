"""The base class of an anywidget that is not tied to one session or saved run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anywidget
import traitlets

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.errors import format_error
from rpent_nb.widgets._base.assets import batch_run_keywords


class Messenger(anywidget.AnyWidget):
    """A widget whose JavaScript sends `{type: "x", ...}` to call the handler named `x`.

    Args:
        handlers: The functions to call, by a message's type. Other types are ignored.
        **traits: The first values of its traits.

    Attributes:
        error: The text of the latest error that a handler raised, or an empty string.
        listeners: Functions that also get each message that is posted, such as the dashboard's.
    """

    error = traitlets.Unicode().tag(sync=True)

    def __init__(self, handlers: Mapping[str, Any], **traits: Any) -> None:
        super().__init__(**traits, **batch_run_keywords())
        self.listeners: list[Callable[[Mapping[str, Any], Sequence[bytes]], None]] = []
        self._handlers = {"dismiss": lambda: setattr(self, "error", ""), **handlers}
        self.on_msg(self._receive)

    def post(self, message: Mapping[str, Any], buffers: Sequence[bytes] = ()) -> None:
        """Send a message to every view of the widget."""
        self.send(message, list(buffers))
        for listener in list(self.listeners):
            listener(message, buffers)

    def complain(self, error: Exception) -> None:
        """Show an error until it is dismissed."""
        self.error = replace_surrogates(format_error(error))

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        arguments = dict(message)
        if handler := self._handlers.get(arguments.pop("type", "")):
            try:
                handler(**arguments)
            except Exception as error:
                self.complain(error)
