"""Tell whether a robot runs a task on stand-ins for its benchmark's assets."""

from typing import Protocol, runtime_checkable

from rpent_nb.env.robot import Robot, Task


@runtime_checkable
class HasStandIns(Protocol):
    """A `Robot` that can run its tasks on other assets than its benchmark's own."""

    def uses_stand_ins(self, task: Task) -> bool:
        """Return whether the task's options choose stand-ins. It must be quick.

        The result then says that it is not a benchmark score, wherever it is shown.
        """


def uses_stand_ins(robot: Robot, task: Task) -> bool:
    """Return whether a result of this task must be marked `stand_ins`."""
    return isinstance(robot, HasStandIns) and robot.uses_stand_ins(task)
