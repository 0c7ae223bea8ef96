"""List LIBERO's suites and tasks. It reads only small files, and loads no simulator."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

from rpent_nb.env.robot import Task
from rpent_nb.robots.libero import package

STATES_PER_TASK = 50
"""A seed selects the stored initial state number `seed % STATES_PER_TASK`."""
LEADERBOARD = tuple(
    f"libero_{base}_{change}"
    for base in ("spatial", "object", "goal", "10")
    for change in ("swap", "task")
)
"""The eight LIBERO-PRO suites that the group `libero_pro` stands for."""
_LANGUAGE = re.compile(r"\(\s*:language\s+([^()]*)\)", re.IGNORECASE)


@dataclass(frozen=True)
class LiberoTask(Task):
    """A task of one of LIBERO's suites.

    Attributes:
        task_file: Its BDDL file.
        states_file: The file of its stored initial states.
        state_count: How many states that file holds.
    """

    task_file: Path
    states_file: Path
    state_count: int


@dataclass(frozen=True)
class CustomTask(Task):
    """A task from a user's BDDL file.

    Attributes:
        text: The BDDL that LIBERO is given: the user's file, checked and written out again.
    """

    text: str = field(repr=False)


@functools.cache
def _read(suite: str, index: int) -> LiberoTask | None:
    """Return a task, or None if it lacks a file, an instruction, initial states or an asset."""
    task_file, states_file = package.task_files()[suite][index]
    try:
        # Read the instruction from the file. LIBERO takes it from the file's name, which is wrong
        # in the perturbed suites.
        language = _LANGUAGE.search(task_file.read_text(encoding="utf-8"))
        count = len(package.initial_states(states_file))
    except FileNotFoundError:
        return None
    if not (language and count) or package.lacks_assets(task_file):
        return None
    instruction = " ".join(language[1].lower().split())
    return LiberoTask(suite, index, instruction, task_file, states_file, count)


def has(suite: str) -> bool:
    """Return whether a suite has at least one task with all its files."""
    return any(_read(suite, index) for index in range(len(package.task_files().get(suite, ()))))


def suites() -> list[str]:
    """Return the sorted names of the suites that have at least one complete task."""
    return sorted(filter(has, package.task_files()))


def tasks(suite: str) -> list[LiberoTask]:
    """Return the tasks of a suite that have all their files. They keep LIBERO's numbers."""
    found = (_read(suite, index) for index in range(len(package.task_files()[suite])))
    return [task for task in found if task]
