"""Run an agent SDK's binary as a child process that can't outlive its run."""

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

_KILL_AFTER_S = 1.0
_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Child:
    """A launcher script for an SDK's binary, and a handle for signalling the process.

    The SDKs start their binaries themselves, so they are given the launcher in place of the binary.
    Start it from the run's own thread, because the process dies with the thread that started it.

    Args:
        folder: A private folder for the launcher and the process's files.
        binary: The program that the launcher runs.
        unset: The environment variables to hide from it.

    Attributes:
        folder: The private folder, which `child_process` deletes afterwards.
        launcher: The program to give to the SDK.

    Raises:
        SetupError: If the binary is missing, or programs can't be executed from `folder`.
    """

    def __init__(self, folder: Path, binary: Path, unset: Iterable[str]) -> None:
        if not binary.is_file():
            raise SetupError(f"{binary} is missing. Reinstall the package that it belongs to.")
        self.folder = folder
        self.launcher = folder / "launch"
        script = Path(__file__).with_name("launch.py")
        command = [sys.executable, "-I", "-S", str(script), str(os.getpid()), str(binary)]
        # The binary runs other programs, such as git, in a workspace that the model's code can
        # write to. Keep them from loading anything from there.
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
        """Terminate the process, and kill it if the SDK takes too long to shut down.

        Args:
            closing: The SDK's own shutdown, which is awaited even if the caller is cancelled.
        """
        self.signal(signal.SIGTERM)
        kill = asyncio.get_running_loop().call_later(_KILL_AFTER_S, self.signal, signal.SIGKILL)
        try:
            await await_despite_cancel(closing)
        finally:
            kill.cancel()

    def signal(self, number: int) -> None:
        """Send a signal to the process's whole group. Do nothing if it is not running."""
        with contextlib.suppress(OSError, ValueError):
            os.killpg(int((self.folder / "pid").read_text()), number)


@contextlib.contextmanager
def child_process(binary: Path, unset: Iterable[str] = ()) -> Iterator[Child]:
    """Yield a launcher for a binary. On exit, kill the process and delete its folder.

    Args:
        binary: The program to run.
        unset: The environment variables to hide from it.
    """
    with tempfile.TemporaryDirectory(prefix="rpent-", ignore_cleanup_errors=True) as folder:
        child = Child(Path(folder), binary, unset)
        try:
            yield child
        finally:
            child.signal(signal.SIGKILL)


async def await_despite_cancel(cleanup: Coroutine[Any, Any, None]) -> None:
    """Await `cleanup` to completion, and only then pass on any cancellation.

    The end of a run can cancel its planner at any time, even during cleanup.
    """
    task = asyncio.ensure_future(cleanup)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


def no_proxy_variables() -> dict[str, str]:
    """Return environment variables that make an SDK bypass any proxy for localhost."""
    given = (os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")).strip()
    hosts = given if given == "*" else f"127.0.0.1,localhost,{given}".rstrip(",")
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def unexpected_exit_error(name: str, cause: object, stderr: str) -> PlannerError:
    """Return the error for an agent process that exited unexpectedly.

    Args:
        name: The agent's name, such as "Codex".
        cause: What showed that it had exited.
        stderr: Its error output, whose last lines are quoted.
    """
    lines = _ANSI_COLOUR.sub("", stderr).strip().splitlines()
    last = f" Its last output: {' '.join(lines[-3:])[-600:]}" if lines else ""
    return PlannerError(f"The {name} process ended unexpectedly ({cause}).{last}")
