"""What a run's result says of the memory that it reads: where that was learned, and how."""

from collections.abc import Iterable
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.env.robot import Robot, Task
from rpent_nb.memory.folder import task_files
from rpent_nb.memory.sources import SourceList


class MemoryHistory:
    """The runs that a memory was learned from.

    Args:
        folder: The memory folder, which need not exist.

    Attributes:
        privileged: Whether any of those runs had ground truth.

    Raises:
        UsageError: If the memory's list of sources is damaged, or from a later release.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources = list(SourceList.read(folder).sources.values())
        self.privileged = any(source.privileged for source in self._sources)

    def learned_on(self, robot: Robot, task: Task, seeds: Iterable[int]) -> list[int]:
        """Return those of a task's seeds whose initial state the memory was learned on.

        Explorations are known by the memory's sources, and RPent's by the names of their files.
        """
        own = (
            one.seed for one in self._sources if (one.suite, one.task) == (task.suite, task.index)
        )
        named = (seed for seed in task_files(self._folder, task).values() if seed is not None)
        states = set(map(robot.initial_state, (*own, *named)))
        return [seed for seed in seeds if robot.initial_state(seed) in states]


def own_seed_warning(folder: Path, episodes: str) -> str:
    """Return the warning that a memory was learned on these episodes of an evaluation."""
    return (
        f"The memory {files.relative_to_cwd(folder)} was learned on {episodes}, so this is no fair "
        "test of it. Evaluate on other seeds."
    )
