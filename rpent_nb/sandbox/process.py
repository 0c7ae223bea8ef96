"""The host's handle on the sandbox's process, which can't block the host or fill its memory."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rpent_nb.config.types import SandboxLevel
from rpent_nb.errors import SetupError
from rpent_nb.sandbox import launch, wire
from rpent_nb.sandbox.messages import MESSAGE, Message, Ready

Watch = Callable[[], None]
"""Polled during a wait. It raises an exception to end the wait."""

_TICK_MS = 50  # How often a wait calls its `Watch`.
_START_S = 60  # How long the process may take to start.
_DYING_S = 1  # How long to wait for an exit status once the channel has closed.
_CHUNK_BYTES = 2**18
_MAX_DATA_BYTES = 3 * wire.MAX_SHOWN_SIDE**2
_MAX_OUTPUT_BYTES = 4 * wire.MAX_PRINTED


class Lost(Exception):  # noqa: N818
    """The process has ended, or has to be killed.

    Attributes:
        why: The reason, which becomes the result's `stopped_by`.
    """

    def __init__(self, why: wire.Stop, detail: str = "") -> None:
        super().__init__(detail)
        self.why = why


class SandboxProcess:
    """A sandbox process, started on creation. On Linux it dies with the thread that made it.

    Args:
        level: How to confine it.
        workspace: The only folder that it may write in.
        memory_bytes: Its memory limit.
        packages: Further folders that it may read, by the names that it imports them under.
    """

    def __init__(
        self,
        level: SandboxLevel,
        workspace: Path,
        memory_bytes: int,
        packages: Mapping[str, Path] | None = None,
    ) -> None:
        self._inbox, self._output = bytearray(), bytearray()
        self._channel, child_end = socket.socketpair()
        try:
            self._child = subprocess.Popen(
                launch.command(level, workspace, child_end.fileno(), memory_bytes, packages),
                cwd=workspace,
                env=launch.environment(workspace),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[child_end.fileno()],
                start_new_session=True,  # So that an interrupt of the kernel does not reach it.
            )
        except BaseException:
            self._channel.close()
            raise
        finally:
            child_end.close()
        assert self._child.stdout
        self._pipe, self._poll = self._child.stdout, select.poll()
        for file in (self._channel, self._pipe):
            os.set_blocking(file.fileno(), False)
            self._poll.register(file, select.POLLIN)

    def wait_until_ready(self) -> None:
        """Wait until the process has started and confined itself.

        Raises:
            SetupError: If it fails to, with the last line that it printed.
        """
        deadline = time.monotonic() + _START_S

        def watch() -> None:
            if time.monotonic() > deadline:
                raise Lost("timeout", f"it did not start within {_START_S} s")

        try:
            if not isinstance(self.receive(watch)[0], Ready):
                raise Lost("crash", "it spoke out of turn")
        except Lost as lost:
            lines = self.take_output().strip().splitlines() or [str(lost)]
            raise SetupError(lines[-1].removeprefix("OSError: ")) from None
        self.take_output()

    def send(self, message: Mapping[str, Any], data: bytes, watch: Watch) -> None:
        """Send a message and its raw bytes. Raises `Lost` if the process has died."""
        rest = memoryview(wire.pack(message, data))
        while rest:
            try:
                rest = rest[self._channel.send(rest) :]
            except BlockingIOError:
                self._wait(select.POLLOUT, watch)
            except OSError:
                raise self._died() from None

    def receive(self, watch: Watch) -> tuple[Message, bytes]:
        """Return the next message, validated, and its raw bytes.

        Raises:
            Lost: If the process dies, prints too much, or sends a malformed message.
        """
        self._fill(wire.HEADER.size, watch)
        text_size, data_size = wire.HEADER.unpack_from(self._inbox)
        with contextlib.suppress(ValueError, RecursionError):
            if text_size <= wire.MAX_JSON_BYTES and data_size <= _MAX_DATA_BYTES:
                split = wire.HEADER.size + text_size
                self._fill(split + data_size, watch)
                text, data = self._inbox[wire.HEADER.size : split], self._inbox[split:][:data_size]
                del self._inbox[: split + data_size]
                return MESSAGE.validate_python(json.loads(text)), bytes(data)
        raise Lost("crash", "it sent a malformed message")

    def take_output(self) -> str:
        """Return what the process has printed since the last call of this method."""
        while len(self._output) <= _MAX_OUTPUT_BYTES and self._read_output():
            pass
        text, self._output = self._output.decode(errors="replace"), bytearray()
        return text

    def freeze(self, frozen: bool) -> None:
        """Suspend or resume the process, so that leftover threads can't run between cells."""
        if sys.platform == "linux":  # Elsewhere, a frozen process would outlive a killed host.
            self._signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def kill(self) -> None:
        """Kill the process. Any thread may call this."""
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        """Kill the process, wait for it, and close its socket and pipe."""
        self.kill()
        self._child.wait()
        self._channel.close()
        self._pipe.close()

    def _signal(self, number: int) -> None:
        if self._child.returncode is None:  # Once it is reaped, its id may be reused.
            with contextlib.suppress(OSError):
                os.killpg(self._child.pid, number)

    def _fill(self, size: int, watch: Watch) -> None:
        while len(self._inbox) < size:
            if self._wait(select.POLLIN, watch):
                with contextlib.suppress(ConnectionError):
                    if chunk := self._channel.recv(_CHUNK_BYTES):
                        self._inbox += chunk
                        continue
                raise self._died()

    def _wait(self, event: int, watch: Watch) -> bool:
        """Collect output for up to one tick, and return whether the channel is ready."""
        watch()
        self._poll.modify(self._channel, event)
        ready = dict(self._poll.poll(_TICK_MS))
        if self._pipe.fileno() in ready and not self._read_output():
            self._poll.unregister(self._pipe)
        if len(self._output) > _MAX_OUTPUT_BYTES:
            raise Lost("output")
        return self._channel.fileno() in ready

    def _read_output(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            self._output += (chunk := os.read(self._pipe.fileno(), _CHUNK_BYTES))
            return bool(chunk)
        return False

    def _died(self) -> Lost:
        try:
            status = self._child.wait(_DYING_S)
        except subprocess.TimeoutExpired:
            return Lost("crash", "it closed its channel")
        with contextlib.suppress(ValueError):  # bwrap exits with 128 plus the signal's number.
            return Lost("crash", signal.Signals(-status if status < 0 else status - 128).name)
        return Lost("crash", f"exit status {status}")
