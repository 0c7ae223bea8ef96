"""This package's own threads: tell them from the user's, and spread work over them."""

import contextlib
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4  # Each further one takes memory, and the largest item soon sets the time.
_TURN_S = 0.0002

_role = threading.local()


class BackgroundThread(threading.Thread):
    """A daemon thread of this package. A run that is ending may have to wait for it."""

    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)


def on_background_thread() -> bool:
    """Return whether the caller runs on a `BackgroundThread`."""
    return isinstance(threading.current_thread(), BackgroundThread)


def forbid_waiting() -> None:
    """Note that sessions wait for the calling thread, so that it must never wait for one."""
    _role.must_not_wait = True


def must_not_wait() -> bool:
    """Return whether the calling thread has called `forbid_waiting`."""
    return hasattr(_role, "must_not_wait")


@contextlib.contextmanager
def meanwhile(head_start: Callable[[], object]) -> Iterator[None]:
    """Run a function on another thread during a `with` block, and wait for it at the end.

    It is for work that is done again where it is needed, such as an import. So its error is
    dropped. It is not waited for after Ctrl-C.
    """

    def work() -> None:
        with contextlib.suppress(Exception):
            head_start()

    thread = BackgroundThread(work, "rpent-loader")
    filters = warnings.filters
    thread.start()
    try:
        with _quick_turns():
            yield
    finally:
        if not isinstance(sys.exception(), KeyboardInterrupt):
            thread.join()
        # `catch_warnings` on two threads at once can leave the filters that one of them had set.
        warnings.filters = filters


def cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return a function's result for each item, using the caller's thread and a few more.

    The first item is done on the caller's thread. After an error no further item is begun, and the
    first error is raised. Unlike a `ThreadPoolExecutor`, it works once the main thread has ended.
    """
    waiting = deque(range(1, len(items)))
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def do(index: int) -> None:
        try:
            results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)

    def work() -> None:
        with contextlib.suppress(IndexError):
            while not errors:
                do(waiting.popleft())

    def help_out() -> None:
        forbid_waiting()  # The caller waits for this thread, and a session may wait for the caller.
        work()

    count = min(cores(), _MAX_THREADS, len(items))
    others = [BackgroundThread(help_out, "rpent-loader") for _ in range(count - 1)]
    with _quick_turns():
        for thread in others:
            thread.start()
        if items:
            do(0)
        work()
        for thread in others:
            thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


@contextlib.contextmanager
def _quick_turns() -> Iterator[None]:
    """Have Python pass its lock on sooner, inside a `with` block.

    A thread that makes many short calls into C would otherwise wait 5 ms for it after each.
    """
    before = sys.getswitchinterval()
    if before < 2 * _TURN_S:  # Another block has done so, and will undo it.
        yield
        return
    sys.setswitchinterval(_TURN_S)
    try:
        yield
    finally:
        sys.setswitchinterval(before)
