"""Background workers that hold a thread only while they have work to do."""

import collections
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rpent_nb._util.threads import BackgroundThread

T = TypeVar("T")

_LINGER_S = 0.5  # How long an idle thread waits for more work before it ends.


class CoalescingWorker:
    """Runs a job in the background soon after each `wake`.

    Wakes that arrive before the job starts count as one, so no backlog builds up.

    Args:
        job: The function to run. It must not raise.
        every_s: The least number of seconds from one start of the job to the next.
    """

    def __init__(self, job: Callable[[], object], every_s: float = 0) -> None:
        self._job, self._every_s = job, every_s
        self._due = threading.Event()
        # Reentrant, because a session's finalizer calls `wake`, and can run inside this lock.
        self._lock = threading.RLock()
        self._running = False

    def wake(self) -> None:
        """Ask for the job to be run. This returns within microseconds."""
        with self._lock:
            if not self._due.is_set():
                self._due.set()
            if not self._running and threading.main_thread().is_alive():
                self._running = True
                BackgroundThread(self._serve, "rpent-panel").start()

    def _serve(self) -> None:
        while True:
            self._due.wait(_LINGER_S)
            with self._lock:
                if not self._due.is_set():
                    self._running = False
                    return
                self._due.clear()
            next_start = time.monotonic() + self._every_s
            self._job()
            time.sleep(max(next_start - time.monotonic(), 0))


class JobQueue:
    """Runs jobs in the background, one at a time and in order. They must not raise."""

    def __init__(self) -> None:
        self._jobs = collections.deque[Callable[[], object]]()
        self._worker = CoalescingWorker(self._drain)

    def add(self, job: Callable[[], object]) -> None:
        """Queue a job."""
        self._jobs.append(job)
        self._worker.wake()

    def _drain(self) -> None:
        while self._jobs:
            self._jobs.popleft()()


def finish_before_exit(job: Callable[[], T]) -> T:
    """Run a job that may load a scene, and return its result. The process waits for it to exit.

    The workers above are daemon threads, and an exit while one of those loads a scene crashes in
    the GL driver.

    Raises:
        RuntimeError: If the process is exiting already. The job has not run then.
    """
    with ThreadPoolExecutor(1, "rpent-panel") as executor:
        return executor.submit(job).result()
