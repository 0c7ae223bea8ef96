"""Tell this package's own threads from the user's."""

import threading
from collections.abc import Callable


class BackgroundThread(threading.Thread):
    """A daemon thread of this package. A run that is ending may have to wait for it."""

    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)


def on_background_thread() -> bool:
    """Return whether the caller runs on a `BackgroundThread`."""
    return isinstance(threading.current_thread(), BackgroundThread)
