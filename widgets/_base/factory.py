"""The few stock widgets that the controls are made of. They are styled by class alone."""

import html
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import anywidget
import ipywidgets

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.widgets._base.assets import script, styles

Widget = Any
"""An `ipywidgets.DOMWidget`. That package has no annotations."""


class Styles(anywidget.AnyWidget):
    """Brings the style sheets of the stock widgets to the page."""

    _esm, _css = script("styles.js"), styles("controls.css", "panel.css")


class WidgetFactory:
    """Makes widgets and closes them all. They share a layout and styles, each of which is a model.

    Args:
        guard: What every handler runs inside.
    """

    def __init__(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._guard = guard
        self._shared: dict[type, Widget] = {}
        self._made: list[Widget] = []

    def box(self, classes: str, *children: Widget) -> Widget:
        """A container."""
        return self._make(ipywidgets.Box, classes, children=children)

    def label(self, classes: str = "", text: str = "") -> Widget:
        """Text, to be changed with `write`. A `Label` would typeset its dollar signs."""
        label = self._make(ipywidgets.HTML, f"rp-label {classes}")
        write(label, text)
        return label

    def button(self, text: str, click: Callable[[], object], tip: str, classes: str = "") -> Widget:
        """A button."""
        button = self._make(
            ipywidgets.Button, f"rp-button {classes}", description=text, tooltip=tip
        )
        button.on_click(self._handler(click))
        return button

    def entry(
        self, name: str, change: Callable[[], object], hint: str = "", *, lines: bool = False
    ) -> Widget:
        """A text box. Its value arrives whole on leaving it, and so before any click."""
        kind = ipywidgets.Textarea if lines else ipywidgets.Text
        entry = self._make(
            kind, "rp-input", description=name, placeholder=hint, continuous_update=False
        )
        entry.observe(self._handler(change), "value")
        return entry

    def choice(self, name: str, options: Iterable[Any], change: Callable[[], object]) -> Widget:
        """A drop-down list."""
        choice = self._make(
            ipywidgets.Dropdown, "rp-input", description=name, options=list(options)
        )
        choice.observe(self._handler(change), "value")
        return choice

    def styles(self) -> Widget:
        """A widget that shows nothing, and styles the rest."""
        return self._make(Styles, "rp-hidden")

    def close(self) -> None:
        """Close all that was made."""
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
        self._made.append(widget := kind(_dom_classes=classes.split(), **traits))
        return widget


def write(label: Widget, text: str) -> None:
    """Put text in a label. An empty one is hidden."""
    label.value = html.escape(replace_surrogates(text))
    show(label, bool(text))


def mark(widget: Widget, name: str, on: bool) -> None:
    """Give a widget a class, or take it away."""
    (widget.add_class if on else widget.remove_class)(name)


def show(widget: Widget, shown: bool) -> None:
    """Show or hide a widget."""
    mark(widget, "rp-hidden", not shown)
