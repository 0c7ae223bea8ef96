"""Run a sweep worker as a child process on this machine."""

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

from rpent_nb._util.threads import cores
from rpent_nb.sweeps.concurrency.busy_file import read_busy
from rpent_nb.sweeps.concurrency.capacity import free_memory_mb
from rpent_nb.sweeps.protocol import HEARTBEAT_S, DriverMessage, WorkerConfigs, WorkerMessage

_MB_PER_WORKER = 1536  # The memory to allow for each worker, with a scene that is being built.
_OUTPUT_TAIL_BYTES = 600  # How much of a dead worker's output goes into the error message.


def default_worker_count() -> int:
    """Return how many workers this machine has the cores and free memory for, at least 1."""
    return max(1, min(cores(), int(free_memory_mb() / _MB_PER_WORKER)))


class WorkerProcess:
    """A `WorkerHandle` on a child process, which dies with this one and does not get Ctrl-C.

    Args:
        configs: What the worker needs for each configuration.
        hang_timeout_s: How long a run may take to close, beyond its planner's wind-down and video.
        threads: How many threads it may use for software rendering.
        traced: Whether it is to send each run's spans.

    Attributes:
        folder: The worker's temporary folder, which is deleted when it ends.
    """

    def __init__(
        self, configs: WorkerConfigs, hang_timeout_s: float, threads: int, traced: bool = False
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rpent-"))
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, child_end = multiprocessing.Pipe()
        self._messages = queue.SimpleQueue[WorkerMessage]()
        self._requests = queue.SimpleQueue[bytes]()
        # With 0, Mesa draws on the calling thread.
        limits = {"LP_NUM_THREADS": str(threads if threads > 1 else 0), "OPENBLAS_NUM_THREADS": "1"}
        limits["MALLOC_ARENA_MAX"] = "2"  # Or glibc keeps freed memory in a heap for each thread.
        arguments = ["-P", "-m", f"{__package__}.worker", str(child_end.fileno()), str(self.folder)]
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                env={**limits, **os.environ, "TMPDIR": str(self.folder)},
                pass_fds=[child_end.fileno()],
                start_new_session=True,
            )
        self._requests.put(pickle.dumps((sys.path, configs, hang_timeout_s, traced)))
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._read, self._write)]
        for thread in self._threads:
            thread.start()

    def send(self, message: DriverMessage) -> None:
        self._requests.put(pickle.dumps(message))

    def poll(self) -> list[WorkerMessage]:
        return [self._messages.get() for _ in range(self._messages.qsize())]

    def close(self) -> None:
        if self._output.closed:
            return
        self._kill()
        self._requests.put(b"")
        for thread in self._threads:
            thread.join(1)
        self._process.wait()
        if not any(thread.is_alive() for thread in self._threads):
            self._connection.close()
        self._output.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _kill(self) -> None:
        if self._process.returncode is None:  # Once it is reaped, its pid may be reused.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while request := self._requests.get():
                self._connection.send_bytes(request)

    def _report_busy(self) -> None:
        self._messages.put(WorkerMessage(kind="busy", busy=read_busy(self.folder)))

    def _read(self) -> None:
        """Queue the worker's messages. When it ends, queue `lost` with the end of its output."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                if not self._connection.poll(2 * HEARTBEAT_S):  # It is idle, or frozen.
                    self._report_busy()
                self._messages.put(WorkerMessage(**json.loads(self._connection.recv_bytes())))
        self._kill()
        code = self._process.wait()
        self._report_busy()
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        with contextlib.suppress(ValueError):  # `close` may have closed the file.
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
            # If the output was cut, drop its first word: part of a key would escape redaction.
            words = self._output.read().decode(errors="replace").split()
            if self._output.tell() > _OUTPUT_TAIL_BYTES:
                words = words[1:]
            tail = " ".join(words)
            self._messages.put(WorkerMessage(kind="lost", text=f"The worker {how}. {tail}".strip()))
