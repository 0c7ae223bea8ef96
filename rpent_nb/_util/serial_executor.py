"""A thread that runs jobs one at a time, for things that only one thread may touch."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from rpent_nb._util.threads import BackgroundThread
from rpent_nb.errors import UsageError

T = TypeVar("T")

_IDLE_S = 0.05  # How long the queue must stay empty before the idle job runs.


class SessionClosedError(UsageError):
    """A job was submitted after the session had closed."""

    def __init__(
        self, message: str = "This session is closed. Open a new one with rp.Session(...)."
    ) -> None:
        super().__init__(message)


class InheritedSessionError(SessionClosedError):
    """A job was submitted in a forked child process, where the parent's session is as if closed."""

    def __init__(
        self,
        message: str = (
            "This session belongs to the parent process, and a forked child can't use it. Start "
            'children with multiprocessing.get_context("spawn"), and open a session in each.'
        ),
    ) -> None:
        super().__init__(message)


class SerialExecutor:
    """One thread that runs jobs in the order in which they are submitted, from any thread.

    Unlike a `ThreadPoolExecutor`, it still works inside `atexit`, and a job may `call` further
    jobs. A forked child process gets no copy of the thread, so there the executor refuses jobs.
    """

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._open = True
        self._pid = os.getpid()
        self._when_idle: Callable[[], None] | None = None
        self._thread = BackgroundThread(self._serve, name)
        self._thread.start()

    @property
    def is_current(self) -> bool:
        """Whether the caller is running on the executor's thread."""
        return threading.current_thread() is self._thread

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a forked child of the one that has the executor's thread."""
        return os.getpid() != self._pid

    def require_own_process(self) -> None:
        """Raise `InheritedSessionError` in a forked child, where no job would ever run."""
        if self.is_inherited:
            raise InheritedSessionError

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a job, and return its future.

        Raises:
            SessionClosedError: If the executor is closed or inherited.
        """
        self.require_own_process()
        future: Future[T] = Future()
        with self._lock:
            if not self._open:
                raise SessionClosedError
            self._jobs.put((job, future))
        return future

    def call(self, job: Callable[[], T]) -> T:
        """Run a job and return its result. From inside another job, it runs immediately."""
        if self.is_current and not self.is_inherited:
            return job()
        return self.submit(job).result()

    def when_idle(self, job: Callable[[], None]) -> None:
        """Run a job once the queue is idle, replacing any earlier one. Call this from a job."""
        self._when_idle = job

    def close(self, last_job: Callable[[], None], *, wait: bool = True) -> None:
        """End the thread after the queued jobs and `last_job`.

        Later calls do nothing, and neither does a call in a forked child.
        """
        if self.is_inherited:
            return
        with self._lock:
            if not self._open:
                return
            future = self.submit(last_job)
            self._open = False
            self._jobs.put(None)
        if wait and not self.is_current:
            self._thread.join()
            future.result()

    def _serve(self) -> None:
        while self._serve_one():
            pass
        self._when_idle = None

    def _serve_one(self) -> bool:
        # A method of its own, so that a finished job is not kept alive while the thread waits.
        try:
            item = self._jobs.get(timeout=_IDLE_S if self._when_idle else None)
        except queue.Empty:
            assert self._when_idle
            item, self._when_idle = (self._when_idle, Future()), None
        if item is None:
            return False
        job, future = item
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        return True
