"""A box of stock widgets that follows a viewer."""

from typing import Any

import ipywidgets

from rpent_nb.widgets._base.assets import unrecorded
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, write
from rpent_nb.widgets.state.view_model import Subject, ViewModel


class BoxView(ipywidgets.Box):
    """It has the style sheets, and a line for errors.

    Attributes:
        error: What last went wrong.
    """

    def __init__(self, subject: Subject, name: str) -> None:
        self._viewer = viewer = ViewModel.of(subject)
        classes = ["rp", name, "mathjax_ignore", "tex2jax_ignore"]
        super().__init__(_dom_classes=classes, **unrecorded())
        self._kit = WidgetFactory(lambda: viewer.guard(self))
        self._styles, self._error = self._kit.styles(), self._kit.label("rp-error")
        self.error = ""

    def refresh(self) -> None:
        """Show the viewer's state."""
        raise NotImplementedError

    def complain(self, text: str) -> None:
        """Show an error."""
        self.error = text
        write(self._error, text)

    def close(self) -> None:
        """Remove it from the page, and stop following."""
        if hasattr(self, "_kit"):  # It is closed when collected, even if it was never made.
            self._viewer.detach(self)
            self._kit.close()
        super().close()

    def _fill(self, *children: Widget) -> None:
        self.children = (self._styles, *children)

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**settings), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._viewer.result.episode}>"
