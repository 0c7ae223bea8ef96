"""Find robots, planners and users' modules by name, and import each only when it is needed."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import EntryPoints, entry_points
from types import ModuleType
from typing import Any, Generic, Self, TypeVar

from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb._util.user_code.loader import user_modules
from rpent_nb.errors import (
    RPentError,
    SetupError,
    UsageError,
    format_error,
    short_repr,
    unknown_name_message,
)

T = TypeVar("T")


class PinnedReference(str):
    """A `module:function` that stands, for one run, for the function that it meant at the start.

    Attributes:
        function: That function.
        identity: Its code.
    """

    function: Any
    identity: CodeIdentity

    def __new__(cls, reference: str) -> Self:
        pinned = super().__new__(cls, reference)
        pinned.identity = CodeIdentity(module_of(reference))
        pinned.function = find_object(str(reference), "function")
        return pinned

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def module_of(reference: str) -> str:
    """Return the `module` or `file.py` of a reference, which may end in `:name`."""
    return re.sub(r":\s*\w*$", "", reference).strip()


def find_module(reference: str) -> ModuleType:
    """Import a module, which may also lie in the working directory.

    A module of the user's is loaded again if its file has been edited, or one that it imports.

    Args:
        reference: `module` or `folder/file.py`.

    Raises:
        UsageError: If the file is missing, or an installed module has its name.
    """
    return user_modules.load(reference)[0]


def find_object(reference: str, kind: str = "class") -> Any:
    """Import a class or function.

    Args:
        reference: `module:name` or `folder/file.py:name`.
        kind: What the error message calls the object.

    Raises:
        UsageError: If the file is missing, or the module has no such name.
    """
    if isinstance(reference, PinnedReference):
        reference.identity.prepare_call()
        return reference.function
    module_name, _, name = (part.strip() for part in reference.rpartition(":"))
    module = find_module(module_name)
    module_name, source = module.__name__, getattr(module, "__file__", None) or module_name
    if not hasattr(module, name):
        defined = (
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", "") == module_name
        )
        raise UsageError(f"In {source}: {unknown_name_message(kind, name, defined)}")
    return getattr(module, name)


@functools.cache
def load_hook(name: str) -> Any:
    """Import a part of this package that the core calls but may not import.

    Args:
        name: An entry point in the group `rpent_nb.hooks`.

    Raises:
        SetupError: If the package's metadata is older than its code.
    """
    hooks = entry_points(group="rpent_nb.hooks")
    if name not in hooks.names:
        raise SetupError(f"rpent-nb has no entry point {name!r}. Install it again: pip install .")
    return hooks[name].load()


class Registry(Generic[T]):
    """Plug-ins of one kind, by name: installed entry points, and those registered at run time.

    Args:
        kind: "robot" or "planner". The entry-point group is `rpent_nb.<kind>s`.
        imports: Whether a name may also be `module:Class`. Importing runs code, so leave this off
            for names that are read from a run directory.
        advice: By name, what to tell somebody who asks for a plug-in that another program has.
    """

    def __init__(
        self, kind: str, *, imports: bool = False, advice: Mapping[str, str] | None = None
    ) -> None:
        self._kind, self._imports, self._advice = kind, imports, advice or {}
        self._registered: dict[str, Callable[[], T]] = {}

    @functools.cached_property
    def _installed(self) -> EntryPoints:
        return entry_points(group=f"rpent_nb.{self._kind}s")

    def register(self, name: str, factory: Callable[[], T]) -> None:
        """Make a robot or planner available by name, in this process.

        For example, `rp.register_planner("mine", MyPlanner)` enables `planner="mine"`. To make it
        available in every process, declare an entry point in the group `rpent_nb.planners` or
        `rpent_nb.robots`.

        Args:
            name: The value for the `robot` or `planner` option. It overrides an earlier
                registration or an entry point of that name.
            factory: The class, or any function without arguments that returns an instance.
        """
        self._registered[name] = factory

    def is_registered(self, name: str) -> bool:
        """Return whether a name was given to `register`, and so is known only in this process."""
        return name in self._registered

    @property
    def names(self) -> list[str]:
        """The names of all registered and installed plug-ins, sorted."""
        return sorted({*self._registered, *self._installed.names})

    def factory(self, name: str) -> Callable[[], T]:
        """Return the class or function that creates a plug-in, importing it if needed.

        Raises:
            UsageError: If the name is unknown, or the import fails.
        """
        if name in self._registered:
            return self._registered[name]
        is_reference = self._imports and ":" in name
        if not is_reference and name not in self._installed.names:
            if advice := self._advice.get(name.lower().replace("-", "_")):
                raise UsageError(f"No {self._kind} {short_repr(name)} here. {advice}")
            raise UsageError(unknown_name_message(self._kind, name, self.names))
        with self._loading(name):
            return find_object(name) if is_reference else self._installed[name].load()

    def make(self, name: str) -> T:
        """Return a new instance of a plug-in.

        Raises:
            UsageError: If the name is unknown, or the plug-in fails to load.
        """
        factory = self.factory(name)
        if name in self._registered:
            return factory()
        with self._loading(name):
            return factory()

    @contextlib.contextmanager
    def _loading(self, name: str) -> Iterator[None]:
        try:
            yield
        except RPentError:
            raise
        except Exception as error:  # A plug-in's code may raise anything.
            message = f"Can't load the {self._kind} {short_repr(name)}: {format_error(error)}"
            raise UsageError(message) from error


def is_built_in(plugin: object) -> bool:
    """Return whether a planner or a robot is of one of this package's own classes."""
    return type(plugin).__module__.startswith("rpent_nb.")
