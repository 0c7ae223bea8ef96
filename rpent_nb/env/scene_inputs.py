"""Tell whether a loaded scene is still what loading it again would give."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from rpent_nb._util.user_code.sources import is_users
from rpent_nb.env.robot import Robot, Task


@runtime_checkable
class WatchesInputs(Protocol):
    """A `Robot` whose scenes are made from files and settings that a user can change."""

    def inputs_changed(self, task: Task) -> bool:
        """Return whether any has changed since this object loaded the task. It must be quick."""

    def customizations(self, task: Task | None = None) -> Sequence[str]:
        """Name the user's changes to the benchmark that exist only in this process.

        Args:
            task: Leave out those that can't affect this task.
        """


def is_outdated(robot: Robot, task: Task) -> bool:
    """Return whether the scene that a robot loaded for a task must be loaded again."""
    return isinstance(robot, WatchesInputs) and robot.inputs_changed(task)


def file_stamps(paths: Iterable[str | Path]) -> list[str]:
    """Return a line for each file that changes when the file is written, replaced or deleted."""
    lines = []
    for path in map(str, paths):
        try:
            status = os.stat(path)
            # An edit may keep the modification time. But an installed file's change time moves
            # whenever an installer links it into another environment.
            changed = status.st_ctime_ns if is_users("", path) else 0
            lines.append(f"{path!a} {status.st_size} {status.st_mtime_ns} {changed}")
        except OSError:
            lines.append(f"{path!a} is missing")
    return lines
