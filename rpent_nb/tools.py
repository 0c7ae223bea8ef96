"""A tool is a typed method. Its schema, `robo` method and reference entry derive from it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, get_type_hints, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, ValidationError, create_model

from rpent_nb.errors import ToolError, brief, unknown
from rpent_nb.robo import Method
from rpent_nb.validation import explain, plain

if TYPE_CHECKING:
    from rpent_nb.tags import Tag
    from rpent_nb.tool_context import ToolContext

F = TypeVar("F", bound=Callable[..., "Reply"])

Number = Annotated[float, PlainSerializer(lambda value: round(value, 4) + 0.0)]
"""A float that is reported to a tenth of a millimetre, or of a milliradian."""


class Reply(BaseModel):
    """What a tool returns. Fields that are None are left out."""

    model_config = ConfigDict(frozen=True)

    def pictured_step(self) -> int | None:
        """The step whose camera images go with this reply (-1 is now), or None for no images."""
        return None

    def tags(self) -> Mapping[str, Sequence[Tag]]:
        """What to draw on those images, by camera. If it names any camera, no other is shown."""
        return {}


@dataclass(frozen=True)
class ToolSchema:
    """A tool as a model is told of it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


def _in_words(field: Mapping[str, Any]) -> str:
    """A field's bounds and default. Codex drops those keywords, and its model must know as much."""
    facts = []
    if "minimum" in field and "maximum" in field:
        facts.append(f"{field['minimum']:g} to {field['maximum']:g}")
    elif "minimum" in field:
        facts.append(f"at least {field['minimum']:g}")
    elif "maximum" in field:
        facts.append(f"at most {field['maximum']:g}")
    if "maxItems" in field:
        exact = field.get("minItems") == field["maxItems"]
        facts.append(f"{'' if exact else 'up to '}{field['maxItems']} items")
    if "maxLength" in field:
        facts.append(f"up to {field['maxLength']} characters")
    if "default" in field:
        facts.append(f"default {json.dumps(field['default'])}")
    return f"({'; '.join(facts)})" if facts else ""


@dataclass(frozen=True)
class Tool:
    """One tool's definition. One that is not `listed` can be called, but no model is told of it."""

    function: Callable[..., Reply]
    privileged: bool
    listed: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """The method's signature without `self`."""
        signature = inspect.signature(self.function)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    @property
    def method(self) -> Method:
        """What `robo` shows of it."""
        return Method(self.name, self.signature, inspect.getdoc(self.function))

    @functools.cached_property
    def _doc(self) -> docstring_parser.Docstring:
        return docstring_parser.parse(self.function.__doc__ or "", docstring_parser.Style.GOOGLE)

    @functools.cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        notes = {p.arg_name: " ".join((p.description or "").split()) for p in self._doc.params}
        fields: dict[str, Any] = {
            name: (
                hints[name],
                Field(... if p.default is p.empty else p.default, description=notes.get(name)),
            )
            for name, p in self.signature.parameters.items()
        }
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        return create_model(self.name, __config__=config, **fields)

    @functools.cached_property
    def schema(self) -> ToolSchema:
        """The schema, in the plain form that strict and local servers both take."""
        parameters = self._arguments.model_json_schema()
        del parameters["title"]
        for field in parameters["properties"].values():
            field.pop("title", None)
            choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
            if len(choices) == 1:  # Optional already means that it can be left out.
                del field["anyOf"]
                field.update(choices[0])
            if field.get("default", ...) is None:
                del field["default"]
            field["description"] = f"{field.get('description') or ''} {_in_words(field)}".strip()
        return ToolSchema(self.name, " ".join((self._doc.description or "").split()), parameters)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check plain arguments, accepting the unambiguous slips that models make."""
        properties = self.schema.parameters["properties"]
        values = {}
        for name, value in arguments.items():
            if name not in properties:
                raise ToolError(f"{self.name}: {unknown('argument', name, properties)}")
            if properties[name].get("type") == "array" and isinstance(value, str):
                with contextlib.suppress(ValueError, RecursionError):
                    value = plain(json.loads(value))
            items = value if isinstance(value, list) else [value]
            if properties[name].get("type") != "boolean" and bool in map(type, items):
                raise ToolError(f"{self.name}: {name}={brief(value)}: true or false won't do here.")
            if value is not None:
                values[name] = value
        try:
            return self._arguments.model_validate(values).model_dump(exclude_unset=True)
        except ValidationError as error:
            raise ToolError(f"{self.name}: {explain(error)}") from None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, privileged: bool = ..., listed: bool = ...) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, privileged: bool = False, listed: bool = True
) -> F | Callable[[F], F]:
    """Make a method of a `ToolGroup` a tool. A `privileged` one hands out ground truth."""

    def mark(function: F) -> F:
        function.tool = Tool(function, privileged, listed)  # type: ignore[attr-defined]
        return function

    return mark(function) if function else mark


class ToolGroup:
    """Tools with one job. An instance is made for each call, on the simulator's thread."""

    tools: ClassVar[dict[str, Tool]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: value.tool for name, value in vars(cls).items() if hasattr(value, "tool")}
        cls.tools = {**cls.tools, **own}

    def __init__(self, context: ToolContext) -> None:
        self.context = context
