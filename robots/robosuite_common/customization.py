"""Find what a user has registered, replaced or set in the imported `robosuite` and `libero`.

A scene that depends on any of it is never cached, because it exists only in this process.
"""

import functools
import re
import runpy
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb._util.user_code.sources import is_users
from rpent_nb.errors import UsageError

_PACKAGES = ("robosuite", "libero")
_REGISTRY_NAME = re.compile(r"REGISTERED_[A-Z_]+|[A-Z_]+_(MAPPING|DICT)")
# An entry of one of the following registries matters only to a task that names its key.
_REGISTRIES_BY_TASK = (
    "OBJECTS_DICT",
    "VISUAL_CHANGE_OBJECTS_DICT",
    "TASK_MAPPING",
    "REGISTERED_ENVS",
)
# The plain values that shape a scene, by module. These modules import nothing.
_SETTINGS = {
    "robosuite.macros": ("SIMULATION_TIMESTEP", "USING_INSTANCE_RANDOMIZATION"),
    "libero.libero.envs.arenas.style": ("STYLE_MAPPING",),
}
# The names under which `find` reports a replaced test of a goal.
_PREDICATE_NAMES = re.compile(
    r"VALIDATE_PREDICATE_FN_DICT\['(in|on|up|open|close|turnon|turnoff)'\]"
    r"|(In|On|Up|Open|Close|TurnOn|TurnOff)\.__call__|\w+\._check_success"
)


def find(task_text: str | None) -> dict[str, object]:
    """Return the user's changes, by name, each with a value that differs once it is changed again.

    Args:
        task_text: A text with the names of a task's environment and kinds of object. None stands
            for every task.

    Raises:
        UsageError: If a change comes from a file that was edited after it was imported.
    """
    if "robosuite" not in sys.modules:
        return {}
    words = None if task_text is None else task_text.lower()
    found: dict[str, object] = {}
    for name, module in sys.modules.copy().items():
        if name.startswith(_PACKAGES) and name.partition(".")[0] in _PACKAGES and module:
            for place, value in _replaced_code(module, words):
                found[place] = value, CodeIdentity(value).text
            for setting in _SETTINGS.get(name, ()):
                if (value := getattr(module, setting)) != _as_installed(module.__file__)[setting]:
                    found[setting] = repr(value)
    return found


def require_stock_goal_tests(changes: Iterable[str]) -> None:
    """Refuse the user's changes, given by name, if one replaces the benchmark's test of a goal.

    Raises:
        UsageError: If so. Episodes are judged by our own copy of those tests, which ignores it.
    """
    if name := next(filter(_PREDICATE_NAMES.fullmatch, changes), None):
        raise UsageError(
            f"You have replaced {name}, but rpent-nb judges goals only as the stock benchmark "
            "does. Undo that, or restart Python."
        )


def warn_of_changed_task(changes: Iterable[str], task_name: str) -> None:
    """Warn that a benchmark's own task is built with the user's changes, whose names are given."""
    warnings.warn(
        f"{task_name} is not the benchmark's, because of your changes to {', '.join(changes)}. "
        "Its results bear the benchmark's name all the same.",
        stacklevel=1,
    )


def _replaced_code(module: ModuleType, words: str | None) -> Iterator[tuple[str, Any]]:
    """Yield the user's functions and classes in a module, in its classes and in its registries."""
    for name, value in list(vars(module).items()):
        kind = type(value)
        if kind is dict and _REGISTRY_NAME.fullmatch(name):
            yield from _registered(name, value, words)
        elif _is_users_code(value):
            yield name, value
        elif issubclass(kind, type) and value.__module__ == module.__name__:
            for member_name, member in vars(value).items():
                code = member.fget if type(member) is property else member
                if _is_users_code(code := getattr(code, "__func__", code)):
                    yield f"{name}.{member_name}", code


def _registered(
    name: str, registry: Mapping[Any, Any], words: str | None
) -> Iterator[tuple[str, Any]]:
    is_by_task = name in _REGISTRIES_BY_TASK
    for key, entry in registry.items():
        if not callable(entry) or (is_by_task and words is not None and key.lower() not in words):
            continue
        is_stock = str(getattr(entry, "__module__", "")).partition(".")[0] in _PACKAGES
        is_renamed = is_by_task and _letters(key) != _letters(getattr(entry, "__name__", ""))
        if is_renamed or not is_stock:
            yield f"{name}[{key!r}]", entry


def _is_users_code(value: Any) -> bool:
    if type(value) is FunctionType:
        return _is_users_module(value.__globals__.get("__name__", ""))
    return issubclass(type(value), type) and _is_users_module(value.__module__)


@functools.cache
def _is_users_module(name: str) -> bool:
    if name == "__main__":
        return True
    path = getattr(sys.modules.get(name), "__file__", None)
    return name.partition(".")[0] not in _PACKAGES and is_users(name, path)


@functools.cache
def _as_installed(path: str) -> dict[str, Any]:
    return runpy.run_path(path)


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
