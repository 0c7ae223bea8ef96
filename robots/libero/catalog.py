"""Which suites, tasks and seeds exist. Quick: it reads small files and loads no simulator."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

from rpent_nb.env.robot import Task
from rpent_nb.robots.libero import package

STATES_PER_TASK = 50
LEADERBOARD = tuple(
    f"libero_{base}_{change}"
    for base in ("spatial", "object", "goal", "10")
    for change in ("swap", "task")
)
_LANGUAGE = re.compile(r"\(\s*:language\s+([^()]*)\)", re.IGNORECASE)


@dataclass(frozen=True)
class LiberoTask(Task):
    """A task and its files."""

    task_file: Path
    states_file: Path
    state_count: int


@dataclass(frozen=True)
class CustomTask(Task):
    """A user's task. `text` is its file as LIBERO is given it, checked and written anew."""

    text: str = field(repr=False)


@functools.cache
def _read(suite: str, index: int) -> LiberoTask | None:
    task_file, states_file = package.task_files()[suite][index]
    try:
        # The file's name, which LIBERO's own `language` comes from, is wrong in perturbed suites.
        language = _LANGUAGE.search(task_file.read_text(encoding="utf-8"))
        count = len(package.initial_states(states_file))
    except FileNotFoundError:
        return None
    if not (language and count) or package.lacks_assets(task_file):
        return None
    instruction = " ".join(language[1].lower().split())
    return LiberoTask(suite, index, instruction, task_file, states_file, count)


def has(suite: str) -> bool:
    """Whether a suite has at least one task with all its files."""
    return any(_read(suite, index) for index in range(len(package.task_files().get(suite, ()))))


def suites() -> list[str]:
    """The suites that load."""
    return sorted(filter(has, package.task_files()))


def tasks(suite: str) -> list[LiberoTask]:
    """The tasks of a suite that have all their files. They keep LIBERO's numbers."""
    found = (_read(suite, index) for index in range(len(package.task_files()[suite])))
    return [task for task in found if task]
