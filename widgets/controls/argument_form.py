"""A form for a tool's arguments, made from its schema."""

import contextlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb.tools.schema import ToolSchema
from rpent_nb.widgets._base.factory import WidgetFactory, mark, show
from rpent_nb.widgets.state.types import TARGET, ClickedPoint

_ALWAYS_SHOWN = 2
_MOST_BOXES = 4
_LONGEST_LINE = 1000


class _Field:
    """One argument. What a person has not touched keeps its exact value, however it is shown."""

    def __init__(
        self, kit: WidgetFactory, name: str, schema: Mapping[str, Any], change: Callable[[], object]
    ) -> None:
        self._is_text = schema.get("type") == "string"
        count = schema.get("maxItems", 0)
        self._is_row = 0 < count <= _MOST_BOXES and schema.get("minItems") == count
        default = self._spell(schema.get("default"))
        choices = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
        if choices:
            options = [
                (f"({default or 'not given'})", ""),
                *((self._spell(c),) * 2 for c in choices),
            ]
            self._inputs = [kit.choice(name, options, change)]
        elif self._is_row:
            parts = name if name == TARGET else [str(index + 1) for index in range(count)]
            hints = name if name == TARGET else [""] * count
            pairs = zip(parts, hints, strict=True)
            self._inputs = [kit.entry(f"{name} {part}", change, hint) for part, hint in pairs]
        else:
            lines = self._is_text and schema.get("maxLength", math.inf) > _LONGEST_LINE
            self._inputs = [kit.entry(name, change, default, lines=lines)]
        label = kit.label("rp-name", name)
        for widget in (label, *self._inputs):
            widget.tooltip = schema.get("description")
        self.box = kit.box("rp-field", label, kit.box("rp-inputs", *self._inputs))
        mark(self.box, "rp-source", name == "code")
        self._loaded: Any = None
        self._texts = self._read()

    @property
    def edited(self) -> bool:
        return self._read() != self._texts

    @property
    def value(self) -> Any:
        """None if it is empty. What is no number is left for the tool to refuse."""
        if not self.edited:
            return self._loaded
        triples = zip(self._read(), self._texts, self._split(self._loaded), strict=True)
        values = [old if text == shown else self._parse(text) for text, shown, old in triples]
        if all(value is None for value in values):
            return None
        return values if self._is_row else values[0]

    def load(self, value: Any) -> None:
        self.fill(value)
        self._loaded, self._texts = value, self._read()

    def fill(self, value: Any) -> None:
        for widget, part in zip(self._inputs, self._split(value), strict=True):
            text, options = self._spell(part), getattr(widget, "options", None)
            widget.value = text if options is None or text in dict(options).values() else ""

    def _read(self) -> list[str]:
        return [widget.value for widget in self._inputs]

    def _split(self, value: Any) -> list[Any]:
        if not self._is_row:
            return [value]
        parts = list(value) if isinstance(value, list | tuple) else [value]
        return (parts + [None] * _MOST_BOXES)[: len(self._inputs)]

    def _spell(self, value: Any) -> str:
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
    """The arguments that are needed or given, and the rest on request.

    Args:
        kit: What makes its widgets.
        schema: The tool's.
        change: Called when a value does.
    """

    def __init__(
        self, kit: WidgetFactory, schema: ToolSchema, change: Callable[[], object]
    ) -> None:
        self.schema, self.tool, self._change = schema, schema.name, change
        properties = schema.parameters["properties"]
        self._fields = {name: _Field(kit, name, part, change) for name, part in properties.items()}
        self._usual = {*schema.parameters.get("required", ()), *list(properties)[:_ALWAYS_SHOWN]}
        self._all = False
        self._more = kit.button("", self._toggle, "The arguments that have defaults", "rp-link")
        self.box = kit.box("rp-form", *(field.box for field in self._fields.values()), self._more)

    @property
    def edited(self) -> bool:
        """Whether it differs from what was loaded."""
        return any(field.edited for field in self._fields.values())

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are filled in."""
        values = {name: field.value for name, field in self._fields.items()}
        return {name: value for name, value in values.items() if value is not None}

    def load(self, arguments: Mapping[str, Any]) -> None:
        """Show a call's arguments."""
        for name, field in self._fields.items():
            field.load(arguments.get(name))

    def take(self, pick: ClickedPoint) -> bool:
        """Fill in a clicked point, or else its pixel. False if the tool takes neither."""
        ways: list[dict[str, Any]] = [{TARGET: pick.xyz}]
        if pick.camera:
            ways.append({"row": pick.row, "col": pick.col, "camera": pick.camera})
            ways.append({"point": [pick.row, pick.col], "camera": pick.camera})
        way = next((way for way in ways if way.keys() <= self._fields.keys()), {})
        for name, value in way.items():
            self._fields[name].fill(value)
        return bool(way)

    def refresh(self, *, mark_edits: bool) -> None:
        """Show the fields that matter."""
        spare = 0
        for name, field in self._fields.items():
            matters = name in self._usual or field.edited or field.value is not None
            show(field.box, matters or self._all)
            mark(field.box, "rp-edited", mark_edits and field.edited)
            spare += not matters
        self._more.description = "Fewer" if self._all else f"{spare} more"
        show(self._more, spare > 0)

    def _toggle(self) -> None:
        self._all = not self._all
        self._change()
