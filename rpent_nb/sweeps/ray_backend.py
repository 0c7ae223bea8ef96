"""Run sweep workers on a Ray cluster. Each is a `WorkerProcess` on a node, behind a relay actor."""

import contextlib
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
from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.writer import RESULT
from rpent_nb.sweeps.local_backend import WorkerProcess
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.protocol import HEARTBEAT_S, WorkerConfigs, WorkerMessage

Files = dict[str, bytes]

_CONNECT_TIMEOUT_S = 10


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


class RayRelay:
    """The actor on a node. It runs episodes in a local folder, and sends their files back."""

    def __init__(self, configs: WorkerConfigs, hang_timeout_s: float, traced: bool) -> None:
        self._worker = WorkerProcess(configs, hang_timeout_s, threads=1, traced=traced)
        self._directory = self._worker.folder / "episode"

    def run(self, entry: Entry, memory: Snapshot | None) -> None:
        """Begin an episode."""
        self._worker.run(entry, self._directory, memory)

    def receive(self) -> tuple[list[WorkerMessage], Files]:
        """Wait briefly for messages. Return them, and the episode's files if it has ended."""
        deadline = time.monotonic() + HEARTBEAT_S
        while not (messages := self._worker.poll()) and time.monotonic() < deadline:
            time.sleep(0.01)
        if not any(message.kind in ("done", "lost") for message in messages):
            return messages, {}
        paths = (Path(top, name) for top, _, names in os.walk(self._directory) for name in names)
        files = {
            path.relative_to(self._directory).as_posix(): path.read_bytes()
            for path in paths
            if not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)
        }
        # Code may have left something that can't be deleted, so the next episode goes elsewhere.
        shutil.rmtree(self._directory, ignore_errors=True)
        self._directory = self._worker.folder / f"episode-{time.monotonic_ns()}"
        return messages, files

    def close(self) -> None:
        """Kill the worker, since a hung one would not notice that the actor has gone."""
        self._worker.close()


class Actor:
    """A `WorkerHandle` on a `RayRelay`. It may wait for a free core for the whole sweep."""

    def __init__(self, configs: WorkerConfigs, hang_timeout_s: float, traced: bool = False) -> None:
        self._ray = ray = _ray()
        relay_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(RayRelay)
        # The configs hold keys, and Ray keeps and reports an actor's arguments. So pass a
        # reference into the object store.
        self._actor = relay_class.remote(ray.put(configs), hang_timeout_s, traced)
        self._pending_receive = self._actor.receive.remote()
        self._directory = Path()
        self._started = False

    def run(self, entry: Entry, directory: Path, memory: Snapshot | None = None) -> None:
        self._directory = directory
        self._actor.run.remote(entry, memory)
        self._pending_receive = self._actor.receive.remote()

    def poll(self) -> list[WorkerMessage]:
        if (
            self._pending_receive is None
            or not self._ray.wait([self._pending_receive], timeout=0)[0]
        ):
            return []
        try:
            messages, files = self._ray.get(self._pending_receive)
        except self._ray.exceptions.RayError as error:
            return [WorkerMessage(kind="lost", text=f"Ray lost the worker: {format_error(error)}")]
        self._started = True
        # The result goes last, so that all that it refers to is on disk by then.
        for name in sorted(files, key=lambda name: name == RESULT):
            if not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts:
                (self._directory / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self._directory / name, files[name])
        idle = any(message.kind != "beat" for message in messages)
        self._pending_receive = None if idle else self._actor.receive.remote()
        return list(messages)

    def close(self) -> None:
        if self._started:
            self._ray.wait([self._actor.close.remote()], timeout=2 * HEARTBEAT_S)
        self._ray.kill(self._actor)
