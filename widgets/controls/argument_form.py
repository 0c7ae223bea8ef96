"""A form for a tool's arguments, made from its schema."""

import contextlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb._util.sanitize import abridge
from rpent_nb.tools.schema import ToolSchema
from rpent_nb.widgets._base.factory import WidgetFactory, set_class, set_visible
from rpent_nb.widgets.state.types import PIXEL, TARGET, ClickedPoint

_CODE = "code"  # The argument that gets a code editor.
_EDITOR_KEYS = "Tab indents, and Shift-Tab outdents. Escape leaves the editor."
_ALWAYS_SHOWN = 2  # This many of a tool's first arguments are shown even if they are optional.
_MOST_BOXES = 4  # An array of a fixed length up to this gets a box for each item.
_LONGEST_LINE = 1000  # Text that may have more characters gets a box of several lines.


class _Field:
    """The inputs of one argument. An untouched value stays exact, though it is shown rounded."""

    def __init__(
        self,
        factory: WidgetFactory,
        name: str,
        schema: Mapping[str, Any],
        on_change: Callable[[], object],
    ) -> None:
        self._is_text = schema.get("type") == "string"
        count = schema.get("maxItems", 0)
        self._is_vector = 0 < count <= _MOST_BOXES and schema.get("minItems") == count
        default = self._format(schema.get("default"))
        choices = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
        if choices:
            options = [(f"({default or 'not given'})", "")]
            options += [(text, text) for text in map(self._format, choices)]
            self._inputs = [factory.choice(name, options, on_change)]
        elif self._is_vector:
            parts = name if name == TARGET else [str(index + 1) for index in range(count)]
            hints = name if name == TARGET else [""] * count
            pairs = zip(parts, hints, strict=True)
            self._inputs = [
                factory.entry(f"{name} {part}", on_change, hint) for part, hint in pairs
            ]
        else:
            multiline = self._is_text and schema.get("maxLength", math.inf) > _LONGEST_LINE
            self._inputs = [factory.entry(name, on_change, default, multiline=multiline)]
        label = factory.label("rp-name", name)
        for widget in (label, *self._inputs):
            widget.tooltip = schema.get("description")
        self.box = factory.box("rp-field", label, factory.box("rp-inputs", *self._inputs))
        self.is_editor = name == _CODE and self._is_text and not choices
        if self.is_editor:
            set_class(self.box, "rp-source", True)
            self.box.children += (factory.label("rp-note", _EDITOR_KEYS),)
        self._loaded: Any = None
        self._texts = self._read()

    @property
    def edited(self) -> bool:
        """Whether the text differs from what `load` put there."""
        return self._read() != self._texts

    @property
    def value(self) -> Any:
        """The value, or None if empty. Text that won't parse is left for the tool to refuse."""
        if not self.edited:
            return self._loaded
        triples = zip(self._read(), self._texts, self._split(self._loaded), strict=True)
        values = [old if text == shown else self._parse(text) for text, shown, old in triples]
        if all(value is None for value in values):
            return None
        return values if self._is_vector else values[0]

    def load(self, value: Any) -> None:
        """Show a value, and take it as the unedited one."""
        self.fill(value)
        self._loaded, self._texts = value, self._read()

    def fill(self, value: Any) -> None:
        """Show a value as if a person had typed it.

        Encoded data is shown abridged, and is locked because an edit would send the abridged text.
        """
        for widget, part in zip(self._inputs, self._split(value), strict=True):
            whole, options = self._format(part), getattr(widget, "options", None)
            text = whole if self.is_editor or options else abridge(whole)
            widget.disabled = text != whole
            widget.value = text if options is None or text in dict(options).values() else ""

    def _read(self) -> list[str]:
        return [widget.value for widget in self._inputs]

    def _split(self, value: Any) -> list[Any]:
        if not self._is_vector:
            return [value]
        parts = list(value) if isinstance(value, list | tuple) else [value]
        return (parts + [None] * _MOST_BOXES)[: len(self._inputs)]

    def _format(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return f"{value:.5g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

    def _parse(self, text: str) -> Any:
        if self._is_text or not text.strip():
            return text if text.strip() else None
        for read in (int, float, json.loads):
            with contextlib.suppress(ValueError, RecursionError):
                value = read(text.replace("\N{MINUS SIGN}", "-"))
                return text if isinstance(value, float) and not math.isfinite(value) else value
        return text


class Form:
    """A form for a tool's arguments. Optional ones that are empty stay behind a "more" button.

    Args:
        factory: Makes the widgets.
        schema: The tool's schema.
        on_change: Called when a value changes.

    Attributes:
        tool: The tool's name.
        box: The widget that holds the form.
        has_editor: Whether one of its fields is a code editor.
    """

    def __init__(
        self, factory: WidgetFactory, schema: ToolSchema, on_change: Callable[[], object]
    ) -> None:
        self.schema = schema
        self.tool = schema.name
        self._on_change = on_change
        properties = schema.parameters["properties"]
        self._fields = {
            name: _Field(factory, name, part, on_change) for name, part in properties.items()
        }
        self.has_editor = any(field.is_editor for field in self._fields.values())
        self._always_shown = {
            *schema.parameters.get("required", ()),
            *list(properties)[:_ALWAYS_SHOWN],
        }
        self._show_all = False
        self._more = factory.button("", self._toggle, "The arguments that have defaults", "rp-link")
        self.box = factory.box(
            "rp-form", *(field.box for field in self._fields.values()), self._more
        )

    @property
    def edited(self) -> bool:
        """Whether any field differs from what was loaded."""
        return any(field.edited for field in self._fields.values())

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that are filled in, by name."""
        values = {name: field.value for name, field in self._fields.items()}
        return {name: value for name, value in values.items() if value is not None}

    def load(self, arguments: Mapping[str, Any]) -> None:
        """Show a call's arguments."""
        for name, field in self._fields.items():
            field.load(arguments.get(name))

    def use_click(self, clicked: ClickedPoint) -> bool:
        """Fill in a clicked point or its pixel. Return False if the tool takes neither.

        A tool that takes either gets the pixel, if the camera has a name, and the other is emptied.
        """
        pixel = {PIXEL: [clicked.row, clicked.col], "camera": clicked.camera}
        candidates: list[dict[str, Any]] = []
        if clicked.camera:
            candidates.append({**pixel, TARGET: None})
        if clicked.xyz is not None:
            candidates.append({TARGET: clicked.xyz, PIXEL: None, "camera": None})
            candidates.append({TARGET: clicked.xyz})
        if clicked.camera:
            candidates.append({"row": clicked.row, "col": clicked.col, "camera": clicked.camera})
            candidates.append(pixel)
        arguments = next(
            (arguments for arguments in candidates if arguments.keys() <= self._fields.keys()), {}
        )
        for name, value in arguments.items():
            self._fields[name].fill(value)
        return bool(arguments)

    def refresh(self, *, mark_edits: bool) -> None:
        """Show the fields that are required or filled in, and highlight edited ones if asked."""
        optional_count = 0
        for name, field in self._fields.items():
            matters = name in self._always_shown or field.edited or field.value is not None
            set_visible(field.box, matters or self._show_all)
            set_class(field.box, "rp-edited", mark_edits and field.edited)
            if not matters:
                optional_count += 1
        self._more.description = "Fewer" if self._show_all else f"{optional_count} more"
        set_visible(self._more, optional_count > 0)

    def _toggle(self) -> None:
        self._show_all = not self._show_all
        self._on_change()
