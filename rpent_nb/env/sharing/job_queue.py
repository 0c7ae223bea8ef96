"""Run several episodes' jobs on one simulator thread, and count how long each episode queues."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from rpent_nb._util.serial_executor import SerialExecutor, SessionClosedError

T = TypeVar("T")
AroundJob = Callable[[], contextlib.AbstractContextManager[object]]
"""Gives the context that each job of an episode runs in."""


class _QueuedJob(NamedTuple):
    owner: EpisodeExecutor
    work: Callable[[], Any]
    future: Future[Any]


class SharedJobs:
    """The jobs that wait for a shared thread. They run in order, unless one episode `holds` it.

    Args:
        thread: The simulator thread's own executor.
    """

    def __init__(self, thread: SerialExecutor) -> None:
        self.thread = thread
        self._lock = threading.Lock()
        self._jobs: list[_QueuedJob] = []
        self._holder: EpisodeExecutor | None = None

    def add(self, owner: EpisodeExecutor, work: Callable[[], T]) -> Future[T]:
        """Queue an episode's job, and return its future."""
        future: Future[T] = Future()
        with self._lock:
            self._jobs.append(_QueuedJob(owner, work, future))
        self.thread.submit(self._run_due_jobs)
        return future

    @contextlib.contextmanager
    def held_by(self, owner: EpisodeExecutor) -> Iterator[None]:
        """Wait for an episode's turn, and then run no other's job until the block ends."""
        owner.call(lambda: setattr(self, "_holder", owner))
        try:
            yield
        finally:
            self._holder = None
            self.thread.submit(self._run_due_jobs)

    def _run_due_jobs(self) -> None:
        while job := self._take():
            try:
                job.future.set_result(job.work())
            except BaseException as error:
                job.future.set_exception(error)

    def _take(self) -> _QueuedJob | None:
        with self._lock:
            for index, job in enumerate(self._jobs):
                if self._holder in (None, job.owner):
                    return self._jobs.pop(index)
        return None


class EpisodeExecutor(SerialExecutor):
    """One episode's `SerialExecutor` on a shared thread. It starts no thread of its own.

    Args:
        jobs: The thread's queue.
        around_job: Puts the scene in this episode's state for a job.
        read_loading_s: Returns the scene's `loading_s`.
    """

    def __init__(
        self, jobs: SharedJobs, around_job: AroundJob, read_loading_s: Callable[[], float]
    ) -> None:
        self._queue, self._around_job, self._read_loading_s = jobs, around_job, read_loading_s
        self._lock = threading.RLock()
        self._open = True
        self._queued = 0
        self._is_running = False
        self._counted_s = 0.0
        self._counted_until = time.monotonic()
        self._scene_loading_s = 0.0

    @property
    def is_current(self) -> bool:
        return self._queue.thread.is_current

    @property
    def is_inherited(self) -> bool:
        return self._queue.thread.is_inherited

    @property
    def loading_s(self) -> float:
        """The seconds that are off this episode's clocks: its queueing, and its jobs' loading."""
        with self._lock:
            self._count()
            return self._counted_s

    def submit(self, job: Callable[[], T]) -> Future[T]:
        self.require_own_process()
        with self._lock:
            if not self._open:
                raise SessionClosedError
            self._count()
            self._queued += 1
            return self._queue.add(self, lambda: self._run(job))

    def when_idle(self, job: Callable[[], None]) -> None:
        def queue_it() -> None:
            with contextlib.suppress(SessionClosedError):
                self.submit(job)

        self._queue.thread.when_idle(queue_it)

    def close(self, last_job: Callable[[], None], *, wait: bool = True) -> None:
        """Refuse this episode's jobs after `last_job`. The thread goes on for the others."""
        with self._lock:
            if not self._open or self.is_inherited:
                return
            future = self.submit(last_job)
            self._open = False
        if wait and not self.is_current:
            future.result()

    def _run(self, job: Callable[[], T]) -> T:
        with self._lock:
            self._count()
            self._queued -= 1
            self._is_running = True
        try:
            with self._around_job():
                return job()
        finally:
            with self._lock:
                self._count()
                self._is_running = False

    def _count(self) -> None:
        """Bring `_counted_s` up to now. Call it before the episode begins or ends a wait or job."""
        now, scene_loading_s = time.monotonic(), self._read_loading_s()
        if self._is_running:
            self._counted_s += max(scene_loading_s - self._scene_loading_s, 0)
        elif self._queued:
            self._counted_s += now - self._counted_until
        self._counted_until, self._scene_loading_s = now, scene_loading_s
