"""A robot that is one arm with two fingers. It gives a `Scene`, and gets all the rest."""

import abc
import dataclasses
from collections.abc import Sequence

from rpent_nb._util.arrays import Floats
from rpent_nb.env.robot import Diagnostic, ReplayResult, Task
from rpent_nb.env.simulator import Simulator
from rpent_nb.errors import RPentError
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.mujoco_sim import setup as machine
from rpent_nb.robots.mujoco_sim.render import gl_backend
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.locate_tools import GroundTruthLocateTools
from rpent_nb.robots.privileged.pose_tools import GroundTruthTools
from rpent_nb.robots.privileged.segmentation_tools import GroundTruthSegmentationTools
from rpent_nb.robots.tools.waypoints import WaypointTools
from rpent_nb.tools.definition import ToolGroup

_BLANK = 5


class ArmRobot(BaseArmRobot):
    """It has the compiled step, the cameras, and the tools that move, look and grasp."""

    packages: tuple[str, ...] = ("mujoco", "numpy", "numba")

    @abc.abstractmethod
    def scene(self, task: Task) -> Scene:
        """Build a task's scene, or read it from the cache. Import `mujoco` here, and no sooner."""

    def ground_truth_tools(self) -> Sequence[type[ToolGroup]]:
        return (
            GroundTruthLocateTools,
            GroundTruthTools,
            WaypointTools,
            GroundTruthSegmentationTools,
        )

    def load(self, task: Task) -> Simulator:
        machine.prepare()
        from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator

        return MujocoArmSimulator(self.scene(task))

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        simulator = self.load(task)
        start = simulator.reset(seed)
        verdicts = [simulator.step(action) for action in actions[len(start.actions) :]]
        return ReplayResult(
            start.solved or any(verdicts), simulator.data.qpos.copy(), independent=False
        )

    def qpos(self, state: Floats, size: int) -> Floats:
        return state[1 : 1 + size]

    def diagnose(self) -> Sequence[Diagnostic]:
        problem = machine.version_problem()
        checks = [Diagnostic("MuJoCo", not problem, problem or machine.MUJOCO_VERSION)]
        try:
            checks.append(Diagnostic("OpenGL", True, gl_backend.select()))
        except RPentError as error:
            return [*checks, Diagnostic("OpenGL", False, str(error))]
        suites = self.suites()
        try:
            task = self.tasks(suites[0])[0]
            simulator = self.load(dataclasses.replace(task, model=next(iter(self.models), None)))
            simulator.reset(0)
            image = simulator.render(simulator.snapshot(), {}, self.cameras[0], 64, "fast")
            simulator.close()
        except RPentError as error:
            return [*checks, Diagnostic("Scenes", False, str(error))]
        if image.std() < _BLANK:
            return [
                *checks,
                Diagnostic("Scenes", False, f"Images come out blank. {gl_backend.INSTALL_HINT}"),
            ]
        detail = f"{len(suites)} suites; a scene loads, steps and renders"
        return [*checks, Diagnostic("Scenes", True, detail)]
