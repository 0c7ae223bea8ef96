"""User-defined tools: how their functions are declared, found and checked."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from rpent_nb._util import plugins
from rpent_nb._util.user_code.identity import CodeIdentity, note_file
from rpent_nb._util.user_code.staleness import renew_annotations
from rpent_nb.errors import RPentError, UsageError, format_error, short_repr
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.reserved_names import CELL, PROGRAM

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "rpent_privileged"  # The attribute that `tool` sets on a user's function.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")  # With an SDK's prefix, providers allow 64.
_RESERVED = ("finish", "view_env_state", CELL, PROGRAM)


@overload
def tool(function: F, /, *, privileged: bool = ...) -> F: ...
@overload
def tool(*, privileged: bool = ...) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, privileged: bool = True) -> F | Callable[[F], F]:
    """Mark a typed function as a tool, for the `tools` option.

    Use it as `@rp.tool` or `@rp.tool(privileged=False)`. `Session.tool` does the same, and also
    adds the tool to a session.

    The model is shown the function's docstring and annotations. Two parameters are filled in for it
    and hidden from the model: `robo` gets the other tools, and `sim` the simulator.

    Args:
        function: It may return a dict, a dataclass, a pydantic model, a plain value or nothing.
        privileged: Whether using it marks the result as `privileged`. Give False only if it neither
            exposes ground truth nor acts on any.

    Returns:
        The same function, which can still be called directly. Without `function`, a decorator.

    Raises:
        UsageError: If its name is invalid or reserved, or a parameter is untyped, variadic,
            positional-only, or of a type that JSON can't hold.
    """

    def mark(function: F) -> F:
        define(function, bool(privileged))
        _attributes(function)[_MARK] = bool(privileged)
        return function

    return mark if function is None else mark(function)


class PinnedTools(list[Any]):
    """The `tools` option of one run. It means the same code until the run ends, despite any edit.

    Attributes:
        identity: That code.
        by_name: The tools.

    Raises:
        UsageError: If a tool is invalid, or is a function whose file was edited after its import.
    """

    def __init__(self, sources: Iterable[Any]) -> None:
        super().__init__(sources)
        found = find(list(self))
        self.identity = identity(list(self))
        self.by_name = {name: self._guarded(tool) for name, tool in found.items()}

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)

    def _guarded(self, definition: Tool) -> Tool:
        prepare_call = self.identity.prepare_call

        @functools.wraps(definition.function)
        def call(**arguments: Any) -> Any:
            prepare_call()
            return definition.function(**arguments)

        return dataclasses.replace(definition, function=call)


def find(sources: Iterable[Any]) -> dict[str, Tool]:
    """Return the tools that the `tools` option names, by name. A later one replaces a namesake."""
    if isinstance(sources, PinnedTools):
        return dict(sources.by_name)
    tools = (define(function, getattr(function, _MARK, True)) for function in functions(sources))
    return {tool.name: tool for tool in tools}


def functions(sources: Iterable[Any]) -> list[Any]:
    """Return the functions that the `tools` option names.

    Args:
        sources: Functions, or strings of the form `module`, `file.py` or `module:function`. A
            module gives its functions marked with `tool` or, if it has none, all the public
            functions that it defines.
    """
    found = []
    for source in sources:
        found += _load(source) if isinstance(source, str) else [source]
    return found


def identity(sources: Iterable[Any]) -> CodeIdentity:
    """Return the user's code behind the `tools` option.

    Raises:
        UsageError: If a function's file was edited after it was imported.
    """
    if isinstance(sources, PinnedTools):
        return sources.identity
    return CodeIdentity(*(plugins.module_of(s) if isinstance(s, str) else s for s in sources))


def source_text(sources: Iterable[Any]) -> str:
    """Return the tools' names, `privileged` flags and code as one text, for hashing."""
    names = sorted(f"{tool.name} {tool.privileged}" for tool in find(sources).values())
    return "\n".join([*names, identity(sources).text])


def _attributes(function: Any) -> dict[str, Any]:
    return vars(getattr(function, "__func__", function))


def define(function: Any, privileged: bool) -> Tool:
    """Return the `Tool` for a user's function.

    Raises:
        UsageError: If it can't be described to a model, or called with JSON arguments.
    """
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        raise UsageError(f"A tool must be a Python function, not {short_repr(function)}.")
    # `%autoreload` swaps a function's code in place. Equal code may still have other annotations.
    code = getattr(inspect.unwrap(function), "__code__", None)
    return _define(function, privileged, (code, id(code)))


@functools.lru_cache(256)
def _define(function: Any, privileged: bool, _revision: object) -> Tool:
    note_file(function)
    if inspect.isfunction(unwrapped := inspect.unwrap(function)):
        renew_annotations(unwrapped)
    definition = Tool(function, privileged)
    if not _NAME.fullmatch(name := definition.name) or name in _RESERVED:
        raise UsageError(
            f"A tool can't be named {short_repr(name)}. Use up to 48 letters, digits and "
            f"underscores, a letter first, and none of {', '.join(_RESERVED)}."
        )
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {name} must take {parameter.name} as one named argument.")
        if (
            parameter.annotation is parameter.empty
            and parameter.name in definition.signature.parameters
        ):
            raise UsageError(
                f"The argument {parameter.name} of the tool {name} needs a type, as in "
                f"`{parameter.name}: float`. Only `robo` and `sim`, which it is handed, need none."
            )
    try:
        definition.schema  # noqa: B018
    except Exception as error:  # Evaluating a user's annotations may raise anything.
        raise UsageError(
            f"The tool {name} has an argument that JSON can't hold. Use numbers, text, booleans, "
            f"Literal, lists, dicts or pydantic models. {format_error(error)[:200]}"
        ) from None
    return definition


def _load(source: str) -> list[Any]:
    try:
        if re.search(r":\w+$", source):
            return [plugins.find_object(source, "function")]
        module = plugins.find_module(source)
    except RPentError:
        raise
    except Exception as error:  # Importing a user's module may raise anything.
        raise UsageError(
            f"Can't load the tools {short_repr(source, 200)}: {format_error(error)}"
        ) from error
    by_name = {name: value for name, value in vars(module).items() if inspect.isfunction(value)}
    public = [
        f for name, f in by_name.items() if f.__module__ == module.__name__ and name[0] != "_"
    ]
    if not (found := [value for value in by_name.values() if hasattr(value, _MARK)] or public):
        raise UsageError(f"{short_repr(source, 200)} has no tool. Mark a function with @rp.tool.")
    return found
