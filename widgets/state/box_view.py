"""The base class of `Panel` and `Controls`, which are boxes of standard widgets."""

from typing import Any

import ipywidgets

from rpent_nb.widgets._base.assets import batch_run_keywords
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, set_text, set_visible
from rpent_nb.widgets.state.view_model import Subject, ViewModel


class BoxView(ipywidgets.Box):
    """A box that follows a view model, with the style sheets and a label for errors.

    Attributes:
        error: The latest error's text, or an empty string.
    """

    def __init__(self, subject: Subject, css_class: str) -> None:
        self._view_model = view_model = ViewModel.of(subject)
        classes = ["rp", css_class, "mathjax_ignore", "tex2jax_ignore"]
        super().__init__(_dom_classes=classes, **batch_run_keywords())
        self._factory = WidgetFactory(lambda: view_model.guard(self))
        factory = self._factory
        self._styles, self._error_text = factory.styles(), factory.label("rp-error-text")
        dismiss = factory.button("Dismiss", lambda: self.complain(""), "", "rp-dismiss")
        self._error = factory.box("rp-error rp-hidden", self._error_text, dismiss)
        self.error = ""

    def refresh(self) -> None:
        """Update the widget from the view model."""
        raise NotImplementedError

    def complain(self, text: str) -> None:
        """Show an error message. An empty one clears it."""
        self.error = text
        set_text(self._error_text, text)
        set_visible(self._error, bool(text))

    def close(self) -> None:
        """Remove the widget from the page, and stop updating it."""
        if hasattr(self, "_factory"):  # `__del__` calls this even if `__init__` failed.
            self._view_model.detach(self)
            self._factory.close()
        super().close()

    def _fill(self, *children: Widget) -> None:
        self.children = (self._styles, *children)

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**settings), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._view_model.result.episode}>"
