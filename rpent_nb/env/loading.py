"""Tell a person who waits for a scene what is being done. A cached scene has nothing to report."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

LOADING = "Loading the scene"

_REFRESH_S = 0.1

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


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Show the reports of a `with` block in a notebook or a terminal, on a line that then goes.

    It does nothing if the reports are taken already, or if the output is a file or a pipe.
    """
    is_notebook = "ipykernel" in sys.modules
    if _listeners or not (is_notebook or (sys.stderr and sys.stderr.isatty())):
        yield
        return
    line = _NotebookLine() if is_notebook else _TerminalLine()
    shown_at = 0.0

    def show(text: str) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > _REFRESH_S:
            shown_at = time.monotonic()
            line.show(text)

    try:
        with reported_to(show):
            yield
    finally:
        if shown_at:
            line.show("")


class _TerminalLine:
    def show(self, text: str) -> None:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


class _NotebookLine:
    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, text: str) -> None:
        from IPython.display import display

        content = {"text/plain": text} if text else {}
        if self._handle is None:
            self._handle = display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)
