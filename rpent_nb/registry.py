"""Find robots and planners by name. One is imported only when it is asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.metadata import EntryPoints, entry_points
from typing import TYPE_CHECKING, Generic, TypeVar

from rpent_nb.errors import UsageError, unknown

if TYPE_CHECKING:
    from rpent_nb.planner import Planner
    from rpent_nb.robot import Robot

T = TypeVar("T")


class Registry(Generic[T]):
    """Factories from an entry-point group, and those registered in this process."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._registered: dict[str, Callable[[], T]] = {}

    @functools.cached_property
    def _installed(self) -> EntryPoints:
        return entry_points(group=f"rpent_nb.{self._kind}s")

    def register(self, name: str, factory: Callable[[], T]) -> None:
        """Offer a class, or any function without arguments, under a name. The last one wins."""
        self._registered[name] = factory

    def make(self, name: str) -> T:
        """A new instance. Raises `UsageError` for an unknown name."""
        if name in self._registered:
            return self._registered[name]()
        if name in self._installed.names:
            factory: Callable[[], T] = self._installed[name].load()
            return factory()
        names = sorted({*self._registered, *self._installed.names})
        raise UsageError(unknown(self._kind, name, names))


robots: Registry[Robot] = Registry("robot")
planners: Registry[Planner] = Registry("planner")
register_robot = robots.register
register_planner = planners.register
