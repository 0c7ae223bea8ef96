"""The path of a folder that is made, and so gets its final name, only when it is needed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self


class LazyPath:
    """A folder that may not exist yet. `Path(lazy)` and pickling make it; nothing else does.

    Args:
        make: Makes the folder unless it exists, and returns it.
        existing: Returns the folder, or None if it has not been made.
    """

    def __init__(self, make: Callable[[], Path], existing: Callable[[], Path | None]) -> None:
        self._make, self.existing = make, existing

    def __fspath__(self) -> str:
        return str(self._make())

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (str(self._make()),)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Path) and other == self.existing())

    def __repr__(self) -> str:
        return repr(self.existing())


class LazyPathField:
    """A descriptor for an attribute that may hold a `LazyPath`, and always reads as a `Path`.

    Args:
        name: The attribute's key in the instance's `__dict__`.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Path:
        if instance is None:  # Pydantic would take anything else for a subclass's default.
            raise AttributeError(self._name)
        value = vars(instance)[self._name]
        return value if isinstance(value, Path) else Path(value)

    def __set__(self, instance: object, value: Path | LazyPath) -> None:
        vars(instance)[self._name] = value
