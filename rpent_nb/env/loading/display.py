"""Show reports of a scene's loading on one line of a notebook or a terminal."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from rpent_nb.env.loading.reports import is_taken, reported_to

_REFRESH_S = 0.1


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Show the reports of a `with` block in a notebook or a terminal, on a line that then goes.

    It does nothing if the reports are taken already, if the output is a file or a pipe, or on any
    thread but the main one, whose output could land in another cell.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    is_notebook = hasattr(shell, "kernel")
    is_watched = is_notebook or (sys.stderr and sys.stderr.isatty())
    if is_taken() or not is_watched or threading.current_thread() is not threading.main_thread():
        yield
        return
    line = _NotebookLine() if is_notebook else _TerminalLine()
    lock, shown_at = threading.Lock(), 0.0

    def show(text: str) -> None:
        nonlocal shown_at
        with lock:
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

        # The output itself is empty, so that tools which compare outputs find no difference.
        self._handle = self._handle or display({}, raw=True, display_id=True)
        self._handle.update({"text/plain": text} if text else {}, raw=True)
