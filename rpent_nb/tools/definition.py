"""Declare tools as typed functions, from which their schemas and `robo` methods are derived."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import re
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
    from rpent_nb._util.arrays import Image
    from rpent_nb.tools.context import ToolContext
    from rpent_nb.tools.result import ImageMark

F = TypeVar("F", bound=Callable[..., "ToolOutput"])

INJECTED_PARAMETERS = ("robo", "sim")
"""The parameters of a user-defined tool that the session fills in. Callers never pass them."""
_NOT_BOOL = ("number", "integer", "string")  # The JSON types that must not accept a boolean.

Number = Annotated[float, PlainSerializer(lambda value: round(value, 4) + 0.0)]
"""A float that is serialized to four decimals: a tenth of a millimetre or milliradian."""

Translate = Callable[[dict[str, Any]], dict[str, Any]]
"""Rewrites a call's arguments before they are validated. Their values may still be anything."""


class ToolOutput(BaseModel):
    """The base class of a tool's return value: a frozen pydantic model.

    Declare the output as fields. Those whose value is None are left out of the result. Override the
    methods to attach camera images, or to summarize the output in the trace.
    """

    model_config = ConfigDict(frozen=True)

    def pictured_step(self) -> int | None:
        """Return which state's camera images go with this output.

        Returns:
            A number of calls (0 is the start, and -1 is now), or None for no images.
        """
        return None

    def tags(self) -> Mapping[str, Sequence[ImageMark]]:
        """Return the labels and regions to draw on this output's images.

        Returns:
            The labels, by camera name. If any camera is named, only the named cameras are shown.
        """
        return {}

    def pictures(self) -> Mapping[str, Image]:
        """Return RGB images, by name, to show in place of the cameras' of `pictured_step`."""
        return {}

    def memo(self) -> Mapping[str, Any]:
        """Return JSON values that later calls need, such as the shape of what was picked up.

        They are recorded with the call, so they follow rewinds and forks. No planner is shown them.
        """
        return {}

    def summary_line(self) -> str:
        """Return the gist of this output in a few words, for the trace, or else empty text.

        The trace adds the fields `problem`, `steps` and `success` by itself.
        """
        return ""


@dataclass(frozen=True)
class Tool:
    """One tool's definition: its function, and the schema and validation derived from it.

    Attributes:
        function: The implementation. Its docstring and annotations are the model's prompt.
        privileged: Whether the tool exposes ground truth, so that calling it marks the result.
        listed: Whether models are offered the tool. An unlisted tool can still be called.
        group: The `ToolGroup` that has the function as a method. None for a user-defined tool.
        deterministic: Whether the same call from the same state always gives the same motion. If
            not, an exported script replays the recorded actions instead of the call.
        service_argument: The name of an argument that, when given, sends the call to a model
            service. An exported script leaves such calls out.
        without_success: Pairs of a phrase of the docstring and what replaces it under
            `--hide-success`.
        hides_success: Whether this is the tool's definition for `--hide-success`.
        unlisted_arguments: Optional arguments that a call may give by keyword, but that `schema`
            and `signature` leave out, so that they cost a model no tokens.
        translate: Turns other ways of giving the arguments into those of the schema.
    """

    function: Callable[..., Any]
    privileged: bool
    listed: bool = True
    group: type[ToolGroup] | None = None
    deterministic: bool = True
    service_argument: str | None = None
    without_success: tuple[tuple[str, str], ...] = ()
    hides_success: bool = False
    unlisted_arguments: tuple[str, ...] = ()
    translate: Translate | None = None

    @property
    def name(self) -> str:
        """The name by which the tool is called, which is its function's name."""
        return self.function.__name__

    @property
    def is_user_defined(self) -> bool:
        """Whether the tool is a user's plain function, and not a method of a `ToolGroup`."""
        return self.group is None

    is_own = is_user_defined  # The first release's name.

    @functools.cached_property
    def hiding_success(self) -> Tool:
        """This tool as it is described when its results have no `success`."""
        return replace(self, hides_success=True)

    @functools.cached_property
    def fully_listed(self) -> Tool:
        """This tool, listed, and with its unlisted arguments in its schema and signature too."""
        return replace(self, listed=True, unlisted_arguments=())

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """The signature that callers see, without `self` or the injected `robo` and `sim`."""
        signature = inspect.signature(self.function)
        parameters = list(signature.parameters.values())
        if self.is_user_defined:
            kept = [
                parameter for parameter in parameters if parameter.name not in INJECTED_PARAMETERS
            ]
        else:
            kept = [one for one in parameters[1:] if one.name not in self.unlisted_arguments]
        return signature.replace(parameters=kept)

    @property
    def method(self) -> Method:
        """The name, signature and docstring of the tool's method on `robo`."""
        doc = self._reworded(inspect.getdoc(self.function) or "") or None
        return Method(self.name, self.signature, doc, self.is_user_defined)

    @functools.cached_property
    def replies(self) -> list[list[str]]:
        """The field names of each output class in the return annotation, if it names any."""
        returned = self._hints.get("return")
        is_union = get_origin(returned) in (Union, UnionType)
        kinds: Sequence[Any] = get_args(returned) if is_union else [returned]
        outputs = (kind.model_fields for kind in kinds if hasattr(kind, "model_fields"))
        hidden = {"success"} if self.hides_success else set()
        return [[name for name in fields if name not in hidden] for fields in outputs]

    @functools.cached_property
    def schema(self) -> ToolSchema:
        """The tool's schema for a model, in a form that both strict and local servers accept."""
        description = " ".join((self._doc.description or self.name.replace("_", " ")).split())
        return ToolSchema(self.name, description, plain_schema(self._arguments.model_json_schema()))

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Validate a call's arguments, correcting the unambiguous mistakes that models make.

        An array or object may be given as a JSON string, and None counts as leaving an argument
        out.

        Args:
            arguments: JSON-compatible values, by name.

        Returns:
            The arguments that were given, as validated JSON-compatible values.

        Raises:
            ToolError: If an argument is unknown, missing or invalid.
        """
        if self.unlisted_arguments:
            return self.fully_listed.validate(arguments)
        if self.translate:
            given = {name: value for name, value in arguments.items() if value is not None}
            # The names of the others are still checked.
            arguments = dict.fromkeys(arguments.keys() - given.keys()) | self.translate(given)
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
        """Convert validated arguments to the function's annotated types, and fill in defaults.

        Args:
            arguments: A result of `validate`.

        Returns:
            A keyword argument for every parameter in `signature`.
        """
        values = self._arguments.model_validate(arguments)
        return dict(zip(self.signature.parameters, (value for _, value in values), strict=True))

    @functools.cached_property
    def _doc(self) -> docstring_parser.Docstring:
        style = (
            docstring_parser.Style.AUTO if self.is_user_defined else docstring_parser.Style.GOOGLE
        )
        return docstring_parser.parse(self._reworded(self.function.__doc__ or ""), style)

    def _reworded(self, docstring: str) -> str:
        if self.hides_success:
            for old, new in self.without_success:
                docstring = re.sub(r"\s+".join(map(re.escape, old.split())), new, docstring)
        return docstring

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @functools.cached_property
    def _arguments(self) -> type[BaseModel]:
        descriptions = {
            p.arg_name: " ".join((p.description or "").split()) for p in self._doc.params
        }
        fields: dict[str, Any] = {}
        # Fields get numbered names and an alias, because pydantic reserves some names.
        for index, (name, parameter) in enumerate(self.signature.parameters.items()):
            field_options: dict[str, Any] = (
                {"description": descriptions[name]} if name in descriptions else {}
            )
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"argument_{index}"] = (
                Annotated[self._hints[name], Field(alias=name, **field_options)],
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
    without_success: Mapping[str, str] | None = ...,
    unlisted_arguments: Sequence[str] = ...,
    translate: Translate | None = ...,
) -> Callable[[F], F]: ...
def tool_method(
    function: F | None = None,
    /,
    *,
    privileged: bool = False,
    listed: bool = True,
    deterministic: bool = True,
    service_argument: str | None = None,
    without_success: Mapping[str, str] | None = None,
    unlisted_arguments: Sequence[str] = (),
    translate: Translate | None = None,
) -> F | Callable[[F], F]:
    """Make a method of a `ToolGroup` a tool. Its docstring and annotations are the model's prompt.

    This is for a robot's tools. A user's plain function takes `rpent_nb.tool`, which is privileged
    by default.

    Args:
        function: A method that returns a `ToolOutput`.
        privileged: Whether it exposes ground truth. Calling it then marks the result.
        listed: Whether models are offered it. An unlisted tool can still be called.
        deterministic: False if the same call may move the robot differently, as a VLA's does.
        service_argument: An argument that, when given, sends the call to a model service.
        without_success: For each phrase of the docstring that is untrue under `--hide-success`,
            what replaces it then. An output's `success` is removed for you.
        unlisted_arguments: Rarely needed arguments, which come last and have defaults. Any call
            may give them by keyword, but no model is told of them.
        translate: Rewrites the arguments that a call gives, before they are validated and recorded.

    Returns:
        The method, marked as a tool, or a decorator if no method was given.
    """

    def mark(function: F) -> F:
        function.tool = Tool(  # type: ignore[attr-defined]
            function,
            privileged,
            listed,
            deterministic=deterministic,
            service_argument=service_argument,
            without_success=tuple((without_success or {}).items()),
            unlisted_arguments=tuple(unlisted_arguments),
            translate=translate,
        )
        return function

    return mark(function) if function else mark


class ToolGroup:
    """The base class of a set of related tools, which a robot lists in `Robot.tools`.

    Each method that is marked with `@tool_method` is a tool. A new instance is created for each
    call, on the simulator thread, so an instance keeps nothing between calls.

    Attributes:
        tools: The group's tools by name, including inherited ones. It is filled in automatically.
        context: The running call's access to the episode and the options.
    """

    tools: ClassVar[dict[str, Tool]] = {}

    def __init_subclass__(cls) -> None:
        declared = {name: value.tool for name, value in vars(cls).items() if hasattr(value, "tool")}
        cls.tools = {
            name: replace(tool, group=cls) for name, tool in (cls.tools | declared).items()
        }

    def __init__(self, context: ToolContext) -> None:
        self.context = context
