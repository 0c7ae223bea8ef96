"""A robot that is one arm with two fingers. It gives a `Scene`, and gets all the rest."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Diagnostic, ReplayResult, Robot, Task
from rpent_nb.env.simulator import Simulator
from rpent_nb.errors import RPentError
from rpent_nb.robots.mujoco_sim import setup as machine
from rpent_nb.robots.mujoco_sim.render import gl_backend
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.tools import locate, segmentation, skills, vla
from rpent_nb.robots.tools.camera import CameraTools
from rpent_nb.robots.tools.motion import MotionTools
from rpent_nb.tools.definition import ToolGroup

_SHARED = Path(__file__).with_name("guides")
_BLANK = 5


class ArmRobot(Robot):
    """It has the compiled step, the cameras, and the tools that move, look and grasp."""

    guides = _SHARED
    packages: tuple[str, ...] = ("mujoco", "numpy", "numba")
    optional_tools = MappingProxyType({vla.VlaTools: "runs a VLA, so it needs vla_endpoint or vla"})

    @abc.abstractmethod
    def scene(self, task: Task) -> Scene:
        """Build a task's scene, or read it from the cache. Import `mujoco` here, and no sooner."""

    def guide(self, task: Task) -> str:
        how = (_SHARED / "arm.md").read_text(encoding="utf-8").strip()
        return f"{super().guide(task)}\n\n{how}"

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        return (
            MotionTools,
            *skills.GROUPS,
            CameraTools,
            *locate.groups(options),
            *segmentation.groups(options),
            *vla.groups(options),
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
            image = simulator.render(simulator.snapshot(), {}, "agentview", 64, "fast")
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
