"""Run a coroutine on its own thread and event loop.

A Jupyter kernel already runs an event loop on its main thread, so `asyncio.run` fails there.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent import futures
from typing import Any, Generic, TypeVar

from rpent_nb._util.threads import BackgroundThread

T = TypeVar("T")


class _DaemonThreads(futures.ThreadPoolExecutor):
    """The executor for `asyncio.to_thread`, with one daemon thread per call.

    In the standard pool, a blocked call would keep Python from exiting.
    """

    def __init__(self) -> None:
        super().__init__()
        self._busy: list[threading.Thread] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> futures.Future[T]:
        future: futures.Future[T] = futures.Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        thread = BackgroundThread(work, "rpent-worker")
        thread.start()
        self._busy = [*filter(threading.Thread.is_alive, self._busy), thread]
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if wait:
            for thread in self._busy:
                thread.join()


class AsyncThread(Generic[T]):
    """A thread that runs one coroutine. It starts when it is created.

    Args:
        work: Returns the coroutine to run.
        name: The thread's name.

    Attributes:
        outcome: The coroutine's return value or exception, set once its event loop has closed.
    """

    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]], name: str) -> None:
        self.outcome: futures.Future[T] = futures.Future()
        self._task: futures.Future[asyncio.Task[T]] = futures.Future()
        self._thread = BackgroundThread(lambda: self._serve(work), name)
        self._thread.start()

    def cancel(self) -> None:
        """Cancel the coroutine, unless it has ended."""

        def cancel(started: futures.Future[asyncio.Task[T]]) -> None:
            task = started.result()
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

        self._task.add_done_callback(cancel)

    def join(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the thread to end, and return whether it has."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _serve(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        async def main() -> T:
            asyncio.get_running_loop().set_default_executor(_DaemonThreads())
            task = asyncio.ensure_future(work())
            self._task.set_result(task)
            return await task

        try:
            # A Runner, because nest_asyncio replaces `asyncio.run` with one that leaks the loop.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                value = runner.run(main())
        except BaseException as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(value)
