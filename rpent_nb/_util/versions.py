"""The versions of installed distributions."""

import functools
import importlib.metadata
from collections.abc import Iterable


@functools.cache
def version(name: str) -> str:
    """One distribution's. It is remembered, because finding it means parsing a whole README."""
    return importlib.metadata.version(name)


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Each one's, by name."""
    return {name: version(name) for name in packages}
