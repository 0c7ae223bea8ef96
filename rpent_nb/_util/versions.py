"""The versions of installed distributions."""

import functools
import importlib.metadata
from collections.abc import Iterable


@functools.cache
def version(name: str) -> str:
    """Return a distribution's version. It is cached, because the lookup parses a whole README."""
    return importlib.metadata.version(name)


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution, by name."""
    return {name: version(name) for name in packages}
