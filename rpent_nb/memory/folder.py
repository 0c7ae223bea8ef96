"""The memory folder, whose notes outlive an episode: its layout, and safe concurrent writes."""

import contextlib
import fcntl
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from rpent_nb._util import files
from rpent_nb.env.robot import Task
from rpent_nb.errors import ToolError, UsageError, short_repr
from rpent_nb.record.trace import CallRecord

INDEX = "MEMORY.md"
PLANS = "flash"
FUNCTIONS = "functions"
TASK_NOTES = "task-specific"
INTERNAL = "_internal"
"""The folder of what no planner reads: drafts, and the record of where lessons came from."""
INBOX = f"{INTERNAL}/inbox"
MAX_NOTE_BYTES = 100_000
_LOCK_WAIT_S = 10  # How long a writer waits for the lock.
_POLL_S = 0.002  # How often it tries again.


def index_of(folder: Path) -> Path:
    """Return the path of `MEMORY.md`, in whatever letter case it has. It may not exist yet."""
    found = (p for p in folder.glob("*") if p.name.lower() == INDEX.lower() and p.is_file())
    return min(found, default=folder / INDEX)


def places(suite: str, task: int) -> dict[str, str]:
    """Return the relative paths of the notes on `all` tasks, on the `suite`, and on the `task`."""
    return {
        "all": "global/lessons.md",
        "suite": f"task-family/{suite}.md",
        "task": f"{TASK_NOTES}/{suite}_t{task}.md",
    }


def relevant(folder: Path, task: Task) -> list[str]:
    """Return the relative paths of the existing notes for a task, the most specific first."""
    locations = places(task.suite, task.index)
    paths = [
        *parts_of(folder / locations["task"]),
        *task_files(folder, task),
        *parts_of(folder / locations["suite"]),
        *sorted(folder.glob("global/[!.]*")),
    ]
    found = (path.relative_to(folder).as_posix() for path in paths if path.is_file())
    return list(dict.fromkeys(found))


def parts_of(note: Path) -> Iterator[Path]:
    """Yield a note's files: its own, and then `NAME-2.md` and so on, where a full one goes on."""
    part, number = note, 1
    while part.is_file():
        yield part
        number += 1
        part = note.with_stem(f"{note.stem}-{number}")


def task_files(folder: Path, task: Task) -> dict[Path, int | None]:
    """Return a task's files in `task-specific/`, each with the seed in its name, if it has one.

    RPent's names count too, such as `goal_swap_t1_s0_recipe.jsonl` and `OpenDrawer_target_s0.json`.
    """
    suite = re.escape(task.suite.removeprefix("libero_"))
    name = re.compile(
        rf"(?:recipe_)?(?:libero_)?{suite}(?:_t{task.index})?(?:_(?:target|pretrain|all))?"
        r"(?:_s(?P<seed>[0-9]{1,10})(?:_\w+)?)?\.\w+",
        re.IGNORECASE,
    )
    matches = {path: name.fullmatch(path.name) for path in sorted(folder.glob(f"{TASK_NOTES}/*"))}
    return {path: int(m["seed"]) if m["seed"] else None for path, m in matches.items() if m}


def is_internal(relative: str | PurePosixPath | Path) -> bool:
    """Return whether a path within a memory lies in `_internal/`."""
    return PurePosixPath(str(relative).lower()).is_relative_to(INTERNAL)


def extended(text: str, more: str) -> str:
    """Return `text` with `more` appended, starting on a new line."""
    return f"{text}\n{more}" if text and not text.endswith("\n") else text + more


def with_any_spaces(pattern: str) -> str:
    """Return a regular expression whose spaces match any that an editor may leave on a line."""
    return pattern.replace(" ", r"[^\S\n]")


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


def write_file(folder: Path, relative: str, text: str) -> None:
    """Create or replace one of a memory's files, atomically.

    Raises:
        UsageError: If the path leads out of the memory.
        OSError: If it can't be written.
    """
    path = (folder / relative).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise UsageError(f"{short_repr(relative)} leads out of {files.relative_to_cwd(folder)}.")
    files.make_parent(path)
    files.write_atomically(path, text.encode(errors="replace"))
