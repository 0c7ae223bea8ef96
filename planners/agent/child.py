"""An SDK's binary as a child process that can't outlive its run."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Coroutine, Iterable, Iterator
from pathlib import Path
from typing import Any

from rpent_nb.errors import PlannerError, SetupError
from rpent_nb.sandbox.launch import search_paths

_TERMINATE_S = 1.0
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Child:
    """The SDKs start their binaries themselves, so they are given a launcher in its place.

    Start it from the run's own thread: it dies when the thread that started it ends.

    Attributes:
        folder: Private, and deleted with the child.
        launcher: The program to give to the SDK.
    """

    def __init__(self, folder: Path, binary: Path, unset: Iterable[str]) -> None:
        if not binary.is_file():
            raise SetupError(f"{binary} is missing. Reinstall the package that it belongs to.")
        self.folder, self.launcher = folder, folder / "launch"
        script = Path(__file__).with_name("launch.py")
        command = [sys.executable, "-I", "-S", str(script), str(os.getpid()), str(binary)]
        # It runs helpers, git among them, in a workspace that code has written to.
        guards = {"GIT_DIR": os.devnull, **search_paths("PATH", "LD_LIBRARY_PATH")}
        lines = [
            "#!/bin/sh",
            f"echo $$ > {shlex.quote(str(folder / 'pid'))}",
            *(f"unset {name}" for name in unset),
            *(f"export {name}={shlex.quote(value)}" for name, value in guards.items()),
            f'exec {shlex.join(command)} "$@"',
        ]
        self.launcher.write_text("\n".join(lines) + "\n")
        self.launcher.chmod(0o700)
        if not os.access(self.launcher, os.X_OK):
            raise SetupError(
                f"Programs can't run in {folder.parent}. Set TMPDIR to another folder."
            )

    async def stop(self, closing: Coroutine[Any, Any, None]) -> None:
        """Terminate the process while the SDK closes its side. It is killed if it lingers."""
        self.signal(signal.SIGTERM)
        kill = asyncio.get_running_loop().call_later(_TERMINATE_S, self.signal, signal.SIGKILL)
        try:
            await to_the_end(closing)
        finally:
            kill.cancel()

    def signal(self, number: int) -> None:
        """Signal the process and its descendants, if there are any."""
        with contextlib.suppress(OSError, ValueError):
            os.killpg(int((self.folder / "pid").read_text()), number)


@contextlib.contextmanager
def child_process(binary: Path, unset: Iterable[str] = ()) -> Iterator[Child]:
    """A way to start `binary` without the variables `unset`. Nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="rpent-", ignore_cleanup_errors=True) as folder:
        child = Child(Path(folder), binary, unset)
        try:
            yield child
        finally:
            child.signal(signal.SIGKILL)


async def to_the_end(cleanup: Coroutine[Any, Any, None]) -> None:
    """Await `cleanup` even through a cancellation, which the end of a run may bring at any time."""
    task = asyncio.ensure_future(cleanup)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


def loopback_unproxied() -> dict[str, str]:
    """Variables that keep an SDK from sending requests for this machine through a proxy."""
    given = (os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")).strip()
    hosts = given if given == "*" else f"127.0.0.1,localhost,{given}".rstrip(",")
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def died(name: str, cause: object, stderr: str) -> PlannerError:
    """The error for a process that ended by itself, with the last thing that it wrote."""
    lines = _COLOUR.sub("", stderr).strip().splitlines()
    last = f" Its last output: {' '.join(lines[-3:])[-600:]}" if lines else ""
    return PlannerError(f"The {name} process ended unexpectedly ({cause}).{last}")
