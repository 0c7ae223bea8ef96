"""Pass reports of a scene's loading to whoever shows them."""

import contextlib
from collections.abc import Callable, Iterator

LOADING = "Loading the scene"

_listeners: list[Callable[[str], object]] = []


def report(step: str) -> None:
    """Say how far the loading of a scene has come, as in "meshes, 3 of 60". Any thread may."""
    for listener in _listeners[-1:]:
        listener(f"{LOADING} for the first time: {step}")


@contextlib.contextmanager
def reported_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Inside a `with` block, have a function called with each report, as a line of text."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def is_taken() -> bool:
    """Return whether anything listens to the reports."""
    return bool(_listeners)
