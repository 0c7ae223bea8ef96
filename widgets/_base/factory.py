"""Make the standard ipywidgets that the controls use. They are styled only by CSS class."""

import html
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import anywidget
import ipywidgets

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.widgets._base.assets import load_script, styles

Widget = Any
"""An `ipywidgets.DOMWidget`. That package has no annotations."""


class Styles(anywidget.AnyWidget):
    """An invisible widget that loads the style sheets of the standard widgets, and their keys."""

    _esm, _css = load_script("styles.js"), styles("controls.css", "panel.css")


class WidgetFactory:
    """Makes standard widgets, and closes them all at once.

    They share their `Layout` and `Style` objects, because each of those is a model that must be
    synchronised with the page. In every method, `classes` is CSS classes separated by spaces.

    Args:
        guard: Makes the context manager that every event handler runs in, to catch its errors.
    """

    def __init__(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._guard = guard
        self._shared: dict[type, Widget] = {}
        self._made: list[Widget] = []

    def box(self, classes: str, *children: Widget) -> Widget:
        """Return a container of other widgets."""
        return self._make(ipywidgets.Box, classes, children=children)

    def label(self, classes: str = "", text: str = "") -> Widget:
        """Return a label for `set_text`. It is `HTML`, as `Label` would typeset dollar signs."""
        label = self._make(ipywidgets.HTML, f"rp-label {classes}")
        set_text(label, text)
        return label

    def button(
        self, text: str, on_click: Callable[[], object], tooltip: str, classes: str = ""
    ) -> Widget:
        """Return a button that calls `on_click`."""
        button = self._make(
            ipywidgets.Button, f"rp-button {classes}", description=text, tooltip=tooltip
        )
        button.on_click(self._handler(on_click))
        return button

    def entry(
        self,
        name: str,
        on_change: Callable[[], object],
        placeholder: str = "",
        *,
        multiline: bool = False,
    ) -> Widget:
        """Return a text box. It sends its value when typing pauses, and before any click."""
        kind = ipywidgets.Textarea if multiline else ipywidgets.Text
        entry = self._make(
            kind, "rp-input", description=name, placeholder=placeholder, continuous_update=False
        )
        entry.observe(self._handler(on_change), "value")
        return entry

    def choice(self, name: str, options: Iterable[Any], on_change: Callable[[], object]) -> Widget:
        """Return a drop-down list that calls `on_change` when its value changes."""
        choice = self._make(
            ipywidgets.Dropdown, "rp-input", description=name, options=list(options)
        )
        choice.observe(self._handler(on_change), "value")
        return choice

    def labelled(self, widget: Widget) -> Widget:
        """Return a row that has an input's name, and then the input."""
        return self.box("rp-field", self.label("rp-name", widget.description), widget)

    def styles(self) -> Widget:
        """Return an invisible widget that loads the style sheets of the others."""
        return self._make(Styles, "rp-hidden")

    def close(self) -> None:
        """Close every widget that this factory has made."""
        for widget in [*reversed(self._made), *self._shared.values()]:
            widget.close()
        self._made.clear()
        self._shared.clear()

    def _handler(self, job: Callable[[], object]) -> Callable[[object], None]:
        def handle(_: object) -> None:
            with self._guard():
                job()

        return handle

    def _make(self, kind: Any, classes: str, **traits: Any) -> Widget:
        for name in ("layout", "style"):
            if trait := getattr(kind, name, None):
                if trait.klass not in self._shared:
                    self._shared[trait.klass] = trait.klass()
                traits[name] = self._shared[trait.klass]
        widget = kind(_dom_classes=classes.split(), **traits)
        self._made.append(widget)
        return widget


def set_text(label: Widget, text: str) -> None:
    """Set a label's text, escaped. An empty label is hidden."""
    label.value = html.escape(replace_surrogates(text))
    set_visible(label, bool(text))


def set_class(widget: Widget, name: str, on: bool) -> None:
    """Add a CSS class to a widget if `on`, and otherwise remove it."""
    if on:
        widget.add_class(name)
    else:
        widget.remove_class(name)


def set_visible(widget: Widget, shown: bool) -> None:
    """Show or hide a widget."""
    set_class(widget, "rp-hidden", not shown)
