"""Background work that has a thread only while there is some to do."""

import collections
import threading
import time
from collections.abc import Callable

from rpent_nb._util.threads import BackgroundThread

_LINGER_S = 0.5


class CoalescingWorker:
    """Runs a job soon after each `wake`. Wakes that come meanwhile count as one, so none queue.

    Args:
        job: It must not raise.
        every_s: The least time from one start to the next.
    """

    def __init__(self, job: Callable[[], object], every_s: float = 0) -> None:
        self._job, self._every_s = job, every_s
        self._due = threading.Event()
        self._lock = threading.RLock()  # A collected session wakes from wherever it is collected.
        self._running = False

    def wake(self) -> None:
        """Ask for a run. It costs microseconds."""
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
            rested = time.monotonic() + self._every_s
            self._job()
            time.sleep(max(rested - time.monotonic(), 0))


class JobQueue:
    """Runs every job that it is given, in order. They must not raise."""

    def __init__(self) -> None:
        self._jobs = collections.deque[Callable[[], object]]()
        self._chore = CoalescingWorker(self._drain)

    def add(self, job: Callable[[], object]) -> None:
        """Queue a job."""
        self._jobs.append(job)
        self._chore.wake()

    def _drain(self) -> None:
        while self._jobs:
            self._jobs.popleft()()
