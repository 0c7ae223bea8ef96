"""The sandbox's process from outside. It can't make its host wait, or fill its memory."""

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
"""Called often during a wait. It raises to end that."""

_TICK_MS, _START_S, _DYING_S = 50, 60, 1
_CHUNK = 2**18
_MAX_DATA_BYTES = 3 * wire.MAX_SHOWN_SIDE**2
_MAX_OUTPUT_BYTES = 4 * wire.MAX_PRINTED


class Lost(Exception):  # noqa: N818
    """The process has ended, or has to be killed."""

    def __init__(self, why: wire.Stop, detail: str = "") -> None:
        super().__init__(detail)
        self.why = why


class SandboxProcess:
    """Started at once. On Linux it dies with the thread that made it."""

    def __init__(self, level: SandboxLevel, workspace: Path, memory_bytes: int) -> None:
        self._inbox, self._output = bytearray(), bytearray()
        self._channel, theirs = socket.socketpair()
        try:
            self._child = subprocess.Popen(
                launch.command(level, workspace, theirs.fileno(), memory_bytes),
                cwd=workspace,
                env=launch.environment(workspace),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that an interrupt of the kernel does not reach it.
            )
        except BaseException:
            self._channel.close()
            raise
        finally:
            theirs.close()
        assert self._child.stdout
        self._pipe, self._poll = self._child.stdout, select.poll()
        for file in (self._channel, self._pipe):
            os.set_blocking(file.fileno(), False)
            self._poll.register(file, select.POLLIN)

    def wait_until_ready(self) -> None:
        """Raise `SetupError`, with its last words, unless it starts and confines itself."""
        deadline = time.monotonic() + _START_S

        def watch() -> None:
            if time.monotonic() > deadline:
                raise Lost("timeout", f"it did not start within {_START_S} s")

        try:
            if not isinstance(self.receive(watch)[0], Ready):
                raise Lost("crash", "it spoke out of turn")
        except Lost as lost:
            words = self.take_output().strip().splitlines() or [str(lost)]
            raise SetupError(words[-1].removeprefix("OSError: ")) from None
        self.take_output()

    def send(self, message: Mapping[str, Any], data: bytes, watch: Watch) -> None:
        """Send a message."""
        rest = memoryview(wire.pack(message, data))
        while rest:
            try:
                rest = rest[self._channel.send(rest) :]
            except BlockingIOError:
                self._wait(select.POLLOUT, watch)
            except OSError:
                raise self._died() from None

    def receive(self, watch: Watch) -> tuple[Message, bytes]:
        """The next message, checked, and the bytes that came with it."""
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
        """What it has printed since the last look."""
        while len(self._output) <= _MAX_OUTPUT_BYTES and self._read_output():
            pass
        text, self._output = self._output.decode(errors="replace"), bytearray()
        return text

    def freeze(self, frozen: bool) -> None:
        """Keep the threads that code left behind from running, or let them."""
        if sys.platform == "linux":  # Elsewhere, a frozen process would outlive a killed host.
            self._signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def kill(self) -> None:
        """End it, from any thread."""
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        """End it, and free what it held."""
        self.kill()
        self._child.wait()
        self._channel.close()
        self._pipe.close()

    def _signal(self, number: int) -> None:
        if self._child.returncode is None:  # After that, its id may be another's.
            with contextlib.suppress(OSError):
                os.killpg(self._child.pid, number)

    def _fill(self, size: int, watch: Watch) -> None:
        while len(self._inbox) < size:
            if self._wait(select.POLLIN, watch):
                with contextlib.suppress(ConnectionError):
                    if chunk := self._channel.recv(_CHUNK):
                        self._inbox += chunk
                        continue
                raise self._died()

    def _wait(self, event: int, watch: Watch) -> bool:
        """Gather output for a moment, and say whether the channel is ready."""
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
            self._output += (chunk := os.read(self._pipe.fileno(), _CHUNK))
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
