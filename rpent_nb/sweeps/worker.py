"""The worker process of a sweep, which runs the episodes that the driver sends, side by side."""

import contextlib
import functools
import json
import os
import pickle
import queue
import resource
import shutil
import signal
import sys
import threading
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from rpent_nb._util.threads import BackgroundThread
from rpent_nb._util.versions import version
from rpent_nb.sweeps.concurrency.busy_file import BusyFile
from rpent_nb.sweeps.concurrency.worker_episode import WorkerEpisode, WorkerResources
from rpent_nb.sweeps.protocol import (
    HEARTBEAT_S,
    Assignment,
    DriverMessage,
    FreeScenes,
    HoldRequests,
    PermitAnswer,
    WorkerMessage,
)

_SIGNAL_DELAY_S = 2  # How long a worker waits before it obeys SIGTERM or SIGHUP.
_OPEN_FILES = 10240  # Each episode has several, and a soft limit may be as low as 256.


class SweepWorker:
    """Obeys the driver at the other end of a connection, and dies when that closes.

    Args:
        connection: Its first message has the worker's settings.
        folder: The worker's temporary folder.
    """

    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self._send_lock = threading.Lock()
        self._episodes: dict[int, WorkerEpisode] = {}
        self._for_main_thread = queue.SimpleQueue[WorkerEpisode]()
        paths, configs, hang_timeout_s, traced = pickle.loads(self._receive())
        sys.path += [path for path in paths if path not in sys.path]
        self._resources = WorkerResources(
            configs, hang_timeout_s, traced, self._send, BusyFile(folder)
        )

    def serve(self) -> NoReturn:
        """Run episodes for good. One that has the worker to itself runs on the main thread."""
        BackgroundThread(self._listen, "rpent-driver").start()
        BackgroundThread(self._beat, "rpent-heartbeat").start()
        self._send(WorkerMessage(kind="ready", text=version("rpent-nb")))
        while True:
            self._run(self._for_main_thread.get())

    def _run(self, episode: WorkerEpisode) -> None:
        try:
            self._send(episode.run())
        finally:
            del self._episodes[episode.assignment.id]

    def _listen(self) -> None:
        try:
            while True:
                self._obey(pickle.loads(self._receive()))
        finally:
            self._die()

    def _obey(self, message: DriverMessage) -> None:
        """Act on a message, without waiting for any episode."""
        match message:
            case Assignment():
                self._episodes[message.id] = episode = WorkerEpisode(message, self._resources)
                if message.is_alone:
                    self._for_main_thread.put(episode)
                else:
                    BackgroundThread(functools.partial(self._run, episode), "rpent-episode").start()
            case PermitAnswer() if asking := self._episodes.get(message.attempt):
                if message.granted:
                    asking.permit.set()
                else:
                    asking.stop()
            case HoldRequests():
                self._resources.held = message.providers
            case FreeScenes():
                free = functools.partial(self._resources.scenes.free, message.scenes)
                BackgroundThread(free, "rpent-unload").start()

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_S)
            self._send_heartbeats()

    def _send_heartbeats(self) -> None:
        for episode in list(self._episodes.values()):
            if message := episode.beat():
                self._send(message)

    def _send(self, message: WorkerMessage) -> None:
        data = json.dumps(message.model_dump()).encode()
        with self._send_lock:
            self._connection.send_bytes(data)

    def _receive(self) -> bytes:
        try:
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            self._die()

    def _die(self) -> NoReturn:
        """End at once when the driver has gone, so that no model is paid for a lost episode."""
        shutil.rmtree(self._folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
        raise SystemExit


def _end_after_the_driver(number: int, _frame: object) -> None:
    """Obey a signal late, so that the driver records a stop, and not a crash, if it got one too.

    A scheduler such as SLURM signals every process of a job at once.
    """
    time.sleep(_SIGNAL_DELAY_S)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


if __name__ == "__main__":
    _allow_more_open_files()
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop_signal) is signal.SIG_DFL:
            signal.signal(stop_signal, _end_after_the_driver)
    warnings.simplefilter("ignore")  # The driver reports each warning once.
    os.set_inheritable(int(sys.argv[1]), False)
    SweepWorker(Connection(int(sys.argv[1])), Path(sys.argv[2])).serve()
