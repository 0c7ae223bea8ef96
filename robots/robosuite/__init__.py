"""robosuite's single-arm tasks, with any of five arms."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import Oracle, OracleQuery
from rpent_nb.env.robot import ReplayResult, Task
from rpent_nb.robots.arm_robot import ArmRobot
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.oracle.advisor import PointingOracle, Situation
from rpent_nb.robots.robosuite import reference_env
from rpent_nb.robots.robosuite.suites import SUITES
from rpent_nb.robots.robosuite_common import customization
from rpent_nb.robots.robosuite_common import package as robosuite_package

if TYPE_CHECKING:
    from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects

__all__ = ["Robosuite"]


class Robosuite(ArmRobot):
    """The robosuite benchmark, as a robot plug-in.

    Each robosuite environment is a suite with one task. Each arm has its default gripper.
    """

    packages = ("robosuite", *ArmRobot.packages)
    guides = Path(__file__).with_name("guides")
    models = ("Panda", "Sawyer", "UR5e", "IIWA", "Kinova3")

    def suites(self) -> Sequence[str]:
        return list(SUITES)

    def tasks(self, suite: str) -> Sequence[Task]:
        return [Task(suite, 0, SUITES[suite].instruction)]

    def guide(self, task: Task) -> str:
        return super().guide(task).replace("{{ model }}", str(task.model))

    def scene(self, task: Task) -> Scene:
        from rpent_nb.robots.robosuite.build import load_scene

        return load_scene(task.suite, str(task.model))

    def oracle(self) -> Oracle:
        return PointingOracle(_read_situation)

    def goal_clauses(self, objects: "SceneObjects") -> Sequence["ClauseTest"]:
        from rpent_nb.robots.robosuite.goal_clauses import clause_tests

        return clause_tests(objects)

    def scene_settings(self, task: Task) -> object:
        return customization.find(task.suite)

    def customizations(self, task: Task | None = None) -> Sequence[str]:
        return list(customization.find(task.suite if task else None))

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        env = reference_env.start(task.suite, str(task.model), seed)
        return robosuite_package.replay(env, env._check_success, actions)


def _read_situation(query: OracleQuery) -> Situation:
    # It imports MuJoCo, which `load` must set up first.
    from rpent_nb.robots.robosuite.oracle_goal import read_situation

    return read_situation(query)
