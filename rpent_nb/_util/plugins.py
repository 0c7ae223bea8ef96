"""Find robots and planners by name. One is imported only when it is asked for."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from rpent_nb.errors import (
    RPentError,
    SetupError,
    UsageError,
    format_error,
    short_repr,
    unknown_name_message,
)

T = TypeVar("T")


def find_module(place: str) -> ModuleType:
    """What `module` or `folder/file.py` names. The working directory is searched too."""
    folder, path = Path.cwd(), None
    if place.endswith(".py"):
        path = Path(place).expanduser().absolute()
        if not path.is_file():
            raise UsageError(f"No file {short_repr(place, 200)}.")
        folder, place = path.parent, path.stem
    # It stays on the path, because the module may import its neighbours later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    if place not in sys.modules:
        importlib.invalidate_caches()
    module = importlib.import_module(place)
    source = getattr(module, "__file__", None) or place
    if path and Path(source).resolve() != path.resolve():
        raise UsageError(f"The module name {place} is taken by {source}. Rename {path.name}.")
    return module


def find_object(reference: str, kind: str = "class") -> Any:
    """What `module:name` or `folder/file.py:name` names."""
    place, _, name = (part.strip() for part in reference.rpartition(":"))
    module = find_module(place)
    place, source = module.__name__, getattr(module, "__file__", None) or place
    if not hasattr(module, name):
        own = (
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == place
        )
        raise UsageError(f"In {source}: {unknown_name_message(kind, name, own)}")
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
    """Factories from an entry-point group, and those registered in this process.

    Args:
        kind: What they make.
        imports: Also take `module:Class`. That runs code, so it is not for names that are read
            from a run directory.
    """

    def __init__(self, kind: str, *, imports: bool = False) -> None:
        self._kind, self._imports = kind, imports
        self._registered: dict[str, Callable[[], T]] = {}

    @functools.cached_property
    def _installed(self) -> EntryPoints:
        return entry_points(group=f"rpent_nb.{self._kind}s")

    def register(self, name: str, factory: Callable[[], T]) -> None:
        """Offer a class, or any function without arguments, under a name. The last one wins."""
        self._registered[name] = factory

    @property
    def names(self) -> list[str]:
        """Those that are on offer."""
        return sorted({*self._registered, *self._installed.names})

    def factory(self, name: str) -> Callable[[], T]:
        """What makes one. Raises `UsageError` if there is none."""
        if name in self._registered:
            return self._registered[name]
        is_reference = self._imports and ":" in name
        if not is_reference and name not in self._installed.names:
            raise UsageError(unknown_name_message(self._kind, name, self.names))
        with self._loading(name):
            return find_object(name) if is_reference else self._installed[name].load()

    def make(self, name: str) -> T:
        """A new instance. Raises `UsageError` if there is none."""
        factory = self.factory(name)
        with contextlib.nullcontext() if name in self._registered else self._loading(name):
            return factory()

    @contextlib.contextmanager
    def _loading(self, name: str) -> Iterator[None]:
        try:
            yield
        except RPentError:
            raise
        except Exception as error:  # Somebody else's code: anything may go wrong in it.
            message = f"Can't load the {self._kind} {short_repr(name)}: {format_error(error)}"
            raise UsageError(message) from error
