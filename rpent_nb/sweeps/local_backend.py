"""A worker as a child of this process."""

import contextlib
import json
import multiprocessing
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.protocol import Recipes, WorkerMessage

_WORKER_BYTES = 1.5 * 2**30
_LAST_WORDS = 600


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def room_for_workers() -> int:
    """How many this machine has the cores and the memory for."""
    return max(1, min(cores(), int(psutil.virtual_memory().available / _WORKER_BYTES)))


class WorkerProcess:
    """Implements `Link`. The worker dies with this process, and Ctrl-C does not reach it.

    Args:
        threads: How many it may draw on.

    Attributes:
        folder: The worker's temporary files, which go with it.
    """

    def __init__(self, recipes: Recipes, hang_timeout_s: float, threads: int) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rpent-"))
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = multiprocessing.Pipe()
        self._messages, self._orders = (
            queue.SimpleQueue[WorkerMessage](),
            queue.SimpleQueue[bytes](),
        )
        # With 0, Mesa draws on the calling thread.
        limits = {"LP_NUM_THREADS": str(threads * (threads > 1)), "OPENBLAS_NUM_THREADS": "1"}
        words = ["-P", "-m", f"{__package__}.worker", str(theirs.fileno()), str(self.folder)]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *words],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                env={**limits, **os.environ, "TMPDIR": str(self.folder)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._orders.put(pickle.dumps((sys.path, recipes, hang_timeout_s)))
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._read, self._write)]
        for thread in self._threads:
            thread.start()

    def run(self, entry: Entry, directory: Path) -> None:
        self._orders.put(pickle.dumps((entry, directory)))

    def poll(self) -> list[WorkerMessage]:
        return [self._messages.get() for _ in range(self._messages.qsize())]

    def close(self) -> None:
        if self._output.closed:
            return
        self._kill()
        self._orders.put(b"")
        for thread in self._threads:
            thread.join(1)
        self._process.wait()
        if not any(thread.is_alive() for thread in self._threads):
            self._connection.close()
        self._output.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _kill(self) -> None:
        if self._process.returncode is None:  # Once it is reaped, its number may be another's.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while order := self._orders.get():
                self._connection.send_bytes(order)

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._messages.put(WorkerMessage(**json.loads(self._connection.recv_bytes())))
        self._kill()
        code = self._process.wait()
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        with contextlib.suppress(ValueError):  # It has been closed.
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _LAST_WORDS))
            # From a whole word on: the start of a key that is cut would escape redaction.
            words = self._output.read().decode(errors="replace").split()
            said = " ".join(words[self._output.tell() > _LAST_WORDS :])
            self._messages.put(WorkerMessage(kind="lost", text=f"The worker {how}. {said}".strip()))
