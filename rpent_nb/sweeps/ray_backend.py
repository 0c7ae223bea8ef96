"""Run sweep workers on a Ray cluster. Each is a `WorkerProcess` on a node, behind a relay actor."""

import contextlib
import dataclasses
import logging
import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from rpent_nb._util.files import write_atomically
from rpent_nb._util.signals import keeping_handler
from rpent_nb.errors import SetupError, UsageError, format_error, short_repr
from rpent_nb.record.writer import RESULT
from rpent_nb.sweeps.local_backend import WorkerProcess
from rpent_nb.sweeps.protocol import (
    HEARTBEAT_S,
    Assignment,
    DriverMessage,
    WorkerConfigs,
    WorkerMessage,
)

Files = dict[str, bytes]

_CONNECT_TIMEOUT_S = 10
_EXCHANGE_S = 0.2  # The longest that a message from the driver waits for the last exchange to end.


def _ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise SetupError("--ray-address needs Ray. Install it with `pip install ray`.") from error
    return ray


def check(address: str) -> None:
    """Check that Ray is installed and that an address is well formed, without connecting.

    Raises:
        SetupError: If Ray is not installed.
        UsageError: If the address is neither `auto` nor `host:port`.
    """
    _ray()
    if address != "auto" and not address.rpartition(":")[2].isdecimal():
        raise UsageError(
            f"No Ray address {short_repr(address)}: give auto, or the head's host:port. "
            "To use this machine alone, leave --ray-address out."
        )


@contextlib.contextmanager
def connected(address: str) -> Iterator[int]:
    """Join a cluster for the `with` block, unless this process has joined one already.

    Yields:
        The cluster's number of CPU cores.

    Raises:
        SetupError: If the cluster can't be joined.
    """
    ray = _ray()
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            try:
                if address != "auto":  # Ray itself would keep trying for many minutes.
                    host, _, port = address.removeprefix("ray://").rpartition(":")
                    socket.create_connection(
                        (host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S
                    ).close()
                with keeping_handler(signal.SIGTERM):
                    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
                message = (
                    f"Can't join the Ray cluster at {short_repr(address)}: {format_error(error)}"
                )
                raise SetupError(message) from error
            stack.callback(ray.shutdown)
        yield max(1, int(ray.cluster_resources().get("CPU", 1)))


def cluster_memory_mb() -> float:
    """Return the memory that the nodes of the joined cluster offer to its work."""
    return float(_ray().cluster_resources().get("memory", 0)) / 2**20


class RayRelay:
    """The actor on a node. It runs episodes in local folders, and sends their files back."""

    def __init__(self, configs: WorkerConfigs, hang_timeout_s: float, traced: bool) -> None:
        self._worker = WorkerProcess(configs, hang_timeout_s, threads=1, traced=traced)
        self._directories: dict[int, Path] = {}

    def exchange(self, sent: list[DriverMessage]) -> tuple[list[WorkerMessage], dict[int, Files]]:
        """Pass on the driver's messages, and wait briefly for the worker's.

        Returns:
            Those, and the files of each attempt that has ended, by its id.
        """
        for message in sent:
            if isinstance(message, Assignment):
                directory = self._worker.folder / f"episode-{message.id}"
                self._directories[message.id] = directory
                message = dataclasses.replace(message, directory=directory)
            self._worker.send(message)
        deadline = time.monotonic() + _EXCHANGE_S
        while not (messages := self._worker.poll()) and time.monotonic() < deadline:
            time.sleep(0.01)
        ended = {message.attempt for message in messages if message.kind == "done"}
        is_lost = any(message.kind == "lost" for message in messages)
        ids = [attempt for attempt in self._directories if is_lost or attempt in ended]
        return messages, {attempt: _take_files(self._directories.pop(attempt)) for attempt in ids}

    def close(self) -> None:
        """Kill the worker, since a hung one would not notice that the actor has gone."""
        self._worker.close()


def _take_files(directory: Path) -> Files:
    """Return the contents of a directory's plain files by relative path, and delete it."""
    paths = (Path(top, name) for top, _, names in os.walk(directory) for name in names)
    files = {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in paths
        if not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)
    }
    shutil.rmtree(directory, ignore_errors=True)
    return files


class Actor:
    """A `WorkerHandle` on a `RayRelay`. It may wait for a free core for the whole sweep."""

    def __init__(self, configs: WorkerConfigs, hang_timeout_s: float, traced: bool = False) -> None:
        self._ray = ray = _ray()
        relay_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(RayRelay)
        # The configs hold keys, and Ray keeps and reports an actor's arguments. So pass a
        # reference into the object store.
        self._actor = relay_class.remote(ray.put(configs), hang_timeout_s, traced)
        self._exchange: Any = None
        self._unsent: list[DriverMessage] = []
        self._directories: dict[int, Path] = {}
        self._has_actor = self._started = False

    def send(self, message: DriverMessage) -> None:
        if isinstance(message, Assignment):
            self._directories[message.id] = message.directory
        self._unsent.append(message)

    def poll(self) -> list[WorkerMessage]:
        # An exchange begins at the poll after the last one ended, so it has the driver's answers.
        if self._exchange is None and (self._unsent or self._directories or not self._started):
            self._exchange, self._unsent = self._actor.exchange.remote(self._unsent), []
        if self._exchange is None or not self._ray.wait([self._exchange], timeout=0)[0]:
            return []
        try:
            messages, files = self._ray.get(self._exchange)
        except self._ray.exceptions.RayError as error:
            return [WorkerMessage(kind="lost", text=f"Ray lost the worker: {format_error(error)}")]
        self._exchange = None
        self._has_actor = True
        self._started |= any(message.kind == "ready" for message in messages)
        for attempt, contents in files.items():
            _write_files(self._directories.pop(attempt), contents)
        return list(messages)

    def close(self) -> None:
        if self._has_actor:
            self._ray.wait([self._actor.close.remote()], timeout=2 * HEARTBEAT_S)
        self._ray.kill(self._actor)


def _write_files(directory: Path, files: Files) -> None:
    # The result goes last, so that all that it refers to is on disk by then.
    for name in sorted(files, key=lambda name: name == RESULT):
        if not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(directory / name, files[name])
