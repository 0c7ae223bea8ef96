"""The memory folder, whose notes outlive an episode: its layout, and safe concurrent writes."""

import contextlib
import fcntl
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.env.robot import Task
from rpent_nb.errors import ToolError
from rpent_nb.record.trace import CallRecord

INDEX = "MEMORY.md"
_LOCK_WAIT_S = 10  # How long a writer waits for the lock.
_POLL_S = 0.002  # How often it tries again.


def index_of(folder: Path) -> Path:
    """Return the path of `MEMORY.md`, in whatever letter case it has. It may not exist yet."""
    found = (p for p in folder.glob("*") if p.name.lower() == INDEX.lower() and p.is_file())
    return min(found, default=folder / INDEX)


def places(task: Task) -> dict[str, str]:
    """Return the relative paths of the notes on `all` tasks, on the `suite`, and on the `task`."""
    return {
        "all": "global/lessons.md",
        "suite": f"task-family/{task.suite}.md",
        "task": f"task-specific/{task.suite}_t{task.index}.md",
    }


def relevant(folder: Path, task: Task) -> list[str]:
    """Return the relative paths of the existing notes for a task, the most specific first."""
    locations = places(task)
    paths = [
        folder / locations["task"],
        folder / locations["suite"],
        *sorted(folder.glob("global/[!.]*")),
    ]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def extended(text: str, more: str) -> str:
    """Return `text` with `more` appended, starting on a new line."""
    return f"{text}\n{more}" if text and not text.endswith("\n") else text + more


def last_known(calls: Iterable[CallRecord]) -> str:
    """Return what a file would hold if these reads and writes were all that happened to it."""
    text = ""
    for call in calls:
        content = (call.arguments if "content" in call.arguments else call.result.data)["content"]
        text = files.normalize_newlines(
            extended(text, content) if call.arguments.get("append") else content
        )
    return text


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock the memory against writers in any thread or process. A process that dies unlocks it.

    Raises:
        ToolError: If the lock does not become free in time.
    """
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _LOCK_WAIT_S
    with (folder / files.LOCK).open("ab") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = f"Another process has kept the memory locked for {_LOCK_WAIT_S} s."
                    raise ToolError(f"{message} Nothing was written.") from None
                time.sleep(_POLL_S)
        yield
