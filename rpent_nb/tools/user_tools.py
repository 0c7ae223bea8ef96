"""A user's own tools: how functions are declared, found and checked."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from rpent_nb._util import plugins
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.config.types import function_name
from rpent_nb.errors import RPentError, UsageError, format_error, short_repr
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.reserved_names import CELL, PROGRAM

F = TypeVar("F", bound=Callable[..., Any])

_MARK, _CODE = "rpent_privileged", "rpent_code"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")  # With an SDK's prefix, providers allow 64.
_RESERVED = ("finish", "view_env_state", CELL, PROGRAM)


@overload
def tool(function: F, /, *, privileged: bool = ...) -> F: ...
@overload
def tool(*, privileged: bool = ...) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, privileged: bool = True) -> F | Callable[[F], F]:
    """Mark a typed function as a tool, for `--tools`. `Session.tool` also adds it to a session.

    Its docstring and its annotations are what a model is told. A parameter named `robo` is given
    the other tools, and one named `sim` the simulator.

    Args:
        function: It returns a dict, a dataclass, a pydantic model, a plain value or nothing.
        privileged: Say False only if it hands out no ground truth, and does not act on any.
    """

    def mark(function: F) -> F:
        define(function, bool(privileged))
        _attributes(function)[_MARK] = bool(privileged)
        return function

    return mark if function is None else mark(function)


def find(sources: Iterable[Any]) -> dict[str, Tool]:
    """The tools that the option `tools` gives. Of two with one name, the later wins."""
    tools = (define(one, getattr(one, _MARK, True)) for one in functions(sources))
    return {tool.name: tool for tool in tools}


def functions(sources: Iterable[Any]) -> list[Any]:
    """A module gives its marked functions or, if it has none, all the public ones it defines."""
    found = []
    for source in sources:
        found += _load(source) if isinstance(source, str) else [source]
    return found


def source_text(sources: Iterable[Any]) -> str:
    """Their names, marks and code, for a hash."""
    tools = find(sources).values()
    return replace_surrogates(
        "\n".join(sorted(f"{t.name} {t.privileged}\n{code(t.function)}" for t in tools))
    )


def code(function: Any) -> str:
    """A function's source, or its whole file's if it has one. Failing that, its name."""
    home = sys.modules.get(function.__module__)
    in_file = function.__module__ != "__main__" and hasattr(home, "__file__")
    try:
        return getattr(function, _CODE, None) or inspect.getsource(
            home if in_file and home else function
        )
    except (OSError, TypeError):
        return function_name(function)


def attach_code(function: Any, text: str) -> None:
    """Say what `code` is to give, in a process that was sent the function without its source."""
    _attributes(function)[_CODE] = text


def _attributes(function: Any) -> dict[str, Any]:
    return vars(getattr(function, "__func__", function))


def define(function: Any, privileged: bool) -> Tool:
    """Raises `UsageError` unless a model could be told of the function, and call it."""
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        raise UsageError(f"A tool must be a Python function, not {short_repr(function)}.")
    return _define(function, privileged)


@functools.lru_cache(256)
def _define(function: Any, privileged: bool) -> Tool:
    made = Tool(function, privileged)
    if not _NAME.fullmatch(name := made.name) or name in _RESERVED:
        raise UsageError(
            f"A tool can't be named {short_repr(name)}. Use up to 48 letters, digits and underscores, "
            f"a letter first, and none of {', '.join(_RESERVED)}."
        )
    for one in inspect.signature(function).parameters.values():
        if one.kind not in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            raise UsageError(f"The tool {name} must take {one.name} as one named argument.")
        if one.annotation is one.empty and one.name in made.signature.parameters:
            raise UsageError(
                f"The argument {one.name} of the tool {name} needs a type, as in "
                f"`{one.name}: float`. Only `robo` and `sim`, which it is handed, need none."
            )
    try:
        made.schema  # noqa: B018
    except Exception as error:  # Annotations are somebody else's code.
        raise UsageError(
            f"The tool {name} has an argument that JSON can't hold. Use numbers, text, booleans, "
            f"Literal, lists, dicts or pydantic models. {format_error(error)[:200]}"
        ) from None
    return made


def _load(source: str) -> list[Any]:
    try:
        if re.search(r":\w+$", source):
            return [plugins.find_object(source, "function")]
        module = plugins.find_module(source)
    except RPentError:
        raise
    except Exception as error:  # Somebody else's code: anything may go wrong in it.
        raise UsageError(
            f"Can't load the tools {short_repr(source, 200)}: {format_error(error)}"
        ) from error
    every = {name: one for name, one in vars(module).items() if inspect.isfunction(one)}
    own = [f for name, f in every.items() if f.__module__ == module.__name__ and name[0] != "_"]
    if not (found := [one for one in every.values() if hasattr(one, _MARK)] or own):
        raise UsageError(f"{short_repr(source, 200)} has no tool. Mark a function with @rp.tool.")
    return found
