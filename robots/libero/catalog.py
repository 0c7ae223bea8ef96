"""Which suites, tasks and seeds exist. Quick: it reads small files and loads no simulator."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from rpent_nb.errors import UsageError, unknown
from rpent_nb.robot import Task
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


def _loads(suite: str) -> bool:
    return any(_read(suite, index) for index in range(len(package.task_files().get(suite, ()))))


def suites() -> list[str]:
    """The suites with at least one task that has all its files."""
    return sorted(filter(_loads, package.task_files()))


def tasks(suite: str) -> list[LiberoTask]:
    """The tasks of a suite that have all their files. They keep LIBERO's numbers."""
    if not _loads(suite):
        raise UsageError(f"{unknown('suite', suite, suites())} See rpent tasks.")
    found = (_read(suite, index) for index in range(len(package.task_files()[suite])))
    return [task for task in found if task]


def task(suite: str, index: int, seed: int = 0) -> LiberoTask:
    """Look up a task, and check that it has an initial state for the seed."""
    known = {task.index: task for task in tasks(suite)}
    if index not in known:
        whole = list(known) == list(range(len(known)))
        choices = f"0-{len(known) - 1}" if whole else ", ".join(map(str, known))
        raise UsageError(f"No task {index} in {suite}: tasks are {choices}. See rpent tasks.")
    count = known[index].state_count
    if seed % STATES_PER_TASK >= count:
        raise UsageError(
            f"No seed {seed} for {suite} task {index}: it has {count} initial states, "
            f"so seed % {STATES_PER_TASK} must be 0-{count - 1}."
        )
    return known[index]
