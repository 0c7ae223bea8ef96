"""Notice when a planner in this process reads ground truth without calling a tool.

Such a planner is ordinary Python, so nothing can keep it from the simulator. What can be done is to
mark its run. Each way round the tools calls `note_read`, and this module works out whose code that
is.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rpent_nb._util.threads import on_background_thread


@dataclass(frozen=True, eq=False)
class _Watch:
    """A planner's run: what to call when it reads, and the threads that were there before it."""

    on_read: Callable[[str], None]
    earlier_threads: frozenset[threading.Thread]


# It follows the planner into its asyncio tasks, and into `asyncio.to_thread`.
_current = contextvars.ContextVar[_Watch | None]("planner", default=None)
_with_own_threads: list[_Watch] = []


@contextlib.contextmanager
def watch(on_read: Callable[[str], None], *, own_threads: bool) -> Iterator[None]:
    """Treat the code inside the block as a planner's.

    Args:
        on_read: Called with a description of each read, before the planner gets the data.
        own_threads: Whether the planner may start threads. Python does not record who started a
            thread, so every thread that begins during the block then counts as the planner's,
            unless it is this package's.
    """
    entry = _Watch(on_read, frozenset(threading.enumerate()))
    token = _current.set(entry)
    if own_threads:
        _with_own_threads.append(entry)
    try:
        yield
    finally:
        _current.reset(token)
        if own_threads:
            _with_own_threads.remove(entry)


@contextlib.contextmanager
def as_person() -> Iterator[None]:
    """Treat the code inside the block as a person's, as a breakpoint on a planner's thread is."""
    token = _current.set(_Watch(lambda _: None, frozenset()))
    try:
        yield
    finally:
        _current.reset(token)


def note_read(what: str) -> None:
    """Mark the run of the planner whose code is calling, if it is a planner's.

    Args:
        what: Completes "It ...", as "used the free camera" does.
    """
    if entry := _current.get():
        entry.on_read(what)
    elif not on_background_thread():
        for entry in list(_with_own_threads):
            if threading.current_thread() not in entry.earlier_threads:
                entry.on_read(what)
