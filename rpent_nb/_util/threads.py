"""This package's own threads: tell them from the user's, and spread work over them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4  # Each further one takes memory, and the largest item soon sets the time.


class BackgroundThread(threading.Thread):
    """A daemon thread of this package. A run that is ending may have to wait for it."""

    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)


def on_background_thread() -> bool:
    """Return whether the caller runs on a `BackgroundThread`."""
    return isinstance(threading.current_thread(), BackgroundThread)


def map_on_cores(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return a function's result for each item, using the caller's thread and a few more.

    Unlike a `ThreadPoolExecutor`, it still works once the main thread has ended. After an error no
    further item is begun, and the first error is raised.
    """
    waiting = deque(enumerate(items))
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def work() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException as error:
                errors.append(error)

    count = min(os.cpu_count() or 1, _MAX_THREADS, len(items))
    others = [BackgroundThread(work, "rpent-loader") for _ in range(count - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]
