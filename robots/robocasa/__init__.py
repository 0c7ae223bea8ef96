"""RoboCasa365's kitchens."""

from collections.abc import Sequence

from rpent_nb.env.interface import Env
from rpent_nb.env.robot import Task
from rpent_nb.robots.base_arm_robot import BaseArmRobot


class RoboCasa(BaseArmRobot):
    """The benchmark, as a robot plug-in."""

    def suites(self) -> Sequence[str]:
        return []

    def tasks(self, suite: str) -> Sequence[Task]:
        return []

    def load(self, task: Task) -> Env:
        raise NotImplementedError
