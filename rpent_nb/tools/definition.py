"""A tool is a typed function. Its schema, `robo` method and reference entry derive from it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, ValidationError, create_model

from rpent_nb._util.sanitize import format_validation_error, to_jsonable
from rpent_nb.errors import ToolError, short_repr, unknown_name_message
from rpent_nb.tools.robo import Method
from rpent_nb.tools.schema import ToolSchema, plain_schema

if TYPE_CHECKING:
    from rpent_nb.tools.context import ToolContext
    from rpent_nb.tools.result import ImageLabel

F = TypeVar("F", bound=Callable[..., "ToolOutput"])

GIVEN = ("robo", "sim")
"""The parameters through which a user's function is handed the robot. No caller gives them."""
_NOT_BOOL = ("number", "integer", "string")

Number = Annotated[float, PlainSerializer(lambda value: round(value, 4) + 0.0)]
"""A float that is reported to a tenth of a millimetre, or of a milliradian."""


class ToolOutput(BaseModel):
    """What a tool returns. Fields that are None are left out."""

    model_config = ConfigDict(frozen=True)

    def pictured_step(self) -> int | None:
        """The step whose camera images go with this reply (-1 is now), or None for no images."""
        return None

    def tags(self) -> Mapping[str, Sequence[ImageLabel]]:
        """What to draw on those images, by camera. If it names any camera, no other is shown."""
        return {}

    def summary_line(self) -> str:
        """Return the gist of this output in a few words, for the trace, or else empty text.

        The trace adds the fields `problem`, `steps` and `success` by itself.
        """
        return ""


@dataclass(frozen=True)
class Tool:
    """One tool's definition.

    Attributes:
        listed: If not, it can be called, but no model is told of it.
        group: The class whose method it is. A user's own function has none.
        deterministic: Whether the same call from the same state moves the robot alike. If not, an
            exported script has its recorded actions in place of the call.
        service_argument: An argument that, if it is given, has a model service answer the call.
            An exported script leaves such calls out.
    """

    function: Callable[..., Any]
    privileged: bool
    listed: bool = True
    group: type[ToolGroup] | None = None
    deterministic: bool = True
    service_argument: str | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_user_defined(self) -> bool:
        """Whether it is a user's function."""
        return self.group is None

    is_own = is_user_defined  # The first release's name.

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """That of its arguments."""
        signature = inspect.signature(self.function)
        parameters = list(signature.parameters.values())
        kept = (
            [p for p in parameters if p.name not in GIVEN]
            if self.is_user_defined
            else parameters[1:]
        )
        return signature.replace(parameters=kept)

    @property
    def method(self) -> Method:
        """What `robo` shows of it."""
        return Method(self.name, self.signature, inspect.getdoc(self.function))

    @functools.cached_property
    def replies(self) -> list[list[str]]:
        """The keys of each kind of reply, where its return type tells them."""
        returned = self._hints.get("return")
        is_union = get_origin(returned) in (Union, UnionType)
        kinds: Sequence[Any] = get_args(returned) if is_union else [returned]
        return [list(kind.model_fields) for kind in kinds if hasattr(kind, "model_fields")]

    @functools.cached_property
    def schema(self) -> ToolSchema:
        """The schema, in the plain form that strict and local servers both take."""
        words = " ".join((self._doc.description or self.name.replace("_", " ")).split())
        return ToolSchema(self.name, words, plain_schema(self._arguments.model_json_schema()))

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check plain arguments, accepting the unambiguous slips that models make."""
        properties = self.schema.parameters["properties"]
        values = {}
        for name, value in arguments.items():
            if name not in properties:
                raise ToolError(
                    f"{self.name}: {unknown_name_message('argument', name, properties)}"
                )
            field = properties[name]
            if field.get("type") in ("array", "object") and isinstance(value, str):
                with contextlib.suppress(ValueError, RecursionError):
                    value = to_jsonable(json.loads(value))
            items = value if isinstance(value, list) else [value]
            if field.get("items", field).get("type") in _NOT_BOOL and bool in map(type, items):
                raise ToolError(
                    f"{self.name}: {name}={short_repr(value)}: true or false won't do here."
                )
            if value is not None:
                values[name] = value
        try:
            checked = self._arguments.model_validate(values)
        except ValidationError as error:
            raise ToolError(f"{self.name}: {format_validation_error(error)}") from None
        return checked.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Valid arguments as the function's own types, with the defaults of the rest."""
        values = self._arguments.model_validate(arguments)
        return dict(zip(self.signature.parameters, (value for _, value in values), strict=True))

    @functools.cached_property
    def _doc(self) -> docstring_parser.Docstring:
        style = (
            docstring_parser.Style.AUTO if self.is_user_defined else docstring_parser.Style.GOOGLE
        )
        return docstring_parser.parse(self.function.__doc__ or "", style)

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @functools.cached_property
    def _arguments(self) -> type[BaseModel]:
        notes = {p.arg_name: " ".join((p.description or "").split()) for p in self._doc.params}
        fields: dict[str, Any] = {}
        # By alias, because an argument may have a name that pydantic keeps for itself.
        for index, (name, one) in enumerate(self.signature.parameters.items()):
            facts: dict[str, Any] = {"description": notes[name]} if name in notes else {}
            default = ... if one.default is one.empty else one.default
            fields[f"argument_{index}"] = (
                Annotated[self._hints[name], Field(alias=name, **facts)],
                default,
            )
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        return create_model(self.name, __config__=config, **fields)


@overload
def tool_method(function: F, /) -> F: ...
@overload
def tool_method(
    *,
    privileged: bool = ...,
    listed: bool = ...,
    deterministic: bool = ...,
    service_argument: str | None = ...,
) -> Callable[[F], F]: ...
def tool_method(
    function: F | None = None,
    /,
    *,
    privileged: bool = False,
    listed: bool = True,
    deterministic: bool = True,
    service_argument: str | None = None,
) -> F | Callable[[F], F]:
    """Make a method of a `ToolGroup` a tool. Its docstring and annotations are the model's prompt.

    This is for a robot's tools. A user's plain function takes `rpent_nb.tool`, which is privileged
    by default.

    Args:
        function: A method that returns a `ToolOutput`.
        privileged: Whether it hands out ground truth. Calling it then marks the result.
        listed: If false, it can be called, but no model is told of it.
        deterministic: False if the same call may move the robot differently, as a VLA's does.
        service_argument: An argument that, if it is given, has a model service answer the call.
    """

    def mark(function: F) -> F:
        function.tool = Tool(  # type: ignore[attr-defined]
            function, privileged, listed, None, deterministic, service_argument
        )
        return function

    return mark(function) if function else mark


class ToolGroup:
    """Tools with one job. An instance is made for each call, on the simulator's thread."""

    tools: ClassVar[dict[str, Tool]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: value.tool for name, value in vars(cls).items() if hasattr(value, "tool")}
        cls.tools = {name: replace(one, group=cls) for name, one in (cls.tools | own).items()}

    def __init__(self, context: ToolContext) -> None:
        self.context = context
