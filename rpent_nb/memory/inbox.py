"""A memory's inbox: a folder of drafts for each exploration, which locks it while it runs."""

import contextlib
import fcntl
import re
from collections.abc import Iterator
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.memory.folder import INBOX


class InUseError(UsageError):
    """An exploration that is still running holds these drafts."""


def cell_of(suite: str, task: int, seed: int) -> str:
    """Return an episode's name in the inbox, which RPent calls its cell: `goal_swap_t1_s0`."""
    return f"{suite.removeprefix('libero_')}_t{task}_s{seed}"


def is_same_cell(typed: str, cell: str) -> bool:
    """Return whether a typed name means a cell. RPent's `OpenDrawer_target_s0` has no task."""
    typed = re.sub(r"_(target|pretrain|all)_s", "_t0_s", typed.strip().lower())
    return typed.removeprefix("libero_") == cell.lower()


def place(memory: Path, cell: str, exploration: Path) -> Path:
    """Return the folder for the drafts of an exploration, given where that keeps its attempts."""
    return memory / INBOX / cell / files.digest(ascii(str(exploration.resolve())))[:12]


def places(memory: Path) -> list[Path]:
    """Return the folder of each exploration that has drafts in a memory."""
    return sorted(path for path in memory.glob(f"{INBOX}/*/*") if path.is_dir())


def draft_files(folder: Path) -> list[Path]:
    """Return an exploration's drafts, in the order of their attempts."""
    return sorted(folder.glob("*.json"))


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep others from an exploration's drafts. The system lets go however the process ends.

    Enter it while holding the memory's lock, which `remove_if_empty` needs too.

    Raises:
        InUseError: If another has them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / files.LOCK).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(f"An exploration of {folder.parent.name} is still running.") from None
        yield


def remove_if_empty(folder: Path) -> None:
    """Remove a claimed folder that has no draft left, and then its cell's if that is empty."""
    if all(map(files.is_bookkeeping, contents := list(folder.iterdir()))):
        for path in contents:
            path.unlink()
        folder.rmdir()
        with contextlib.suppress(OSError):
            folder.parent.rmdir()
