"""A robot that is one arm with two fingers. It gives a `Scene`, and gets all the rest."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rpent_nb.errors import RPentError
from rpent_nb.options import Options
from rpent_nb.robot import Check, Floats, Replay, Robot, Simulator, Task
from rpent_nb.robots import anchor_tools, gl, machine, sight_tools, skills, vla_tools
from rpent_nb.robots.motion_tools import MotionTools
from rpent_nb.robots.scene import Scene
from rpent_nb.robots.view_tools import ViewTools
from rpent_nb.tools import ToolGroup

_SHARED = Path(__file__).with_name("guides")
_BLANK = 5


class ArmRobot(Robot):
    """It has the compiled step, the cameras, and the tools that move, look and grasp."""

    guides = _SHARED
    packages: tuple[str, ...] = ("mujoco", "numpy", "numba")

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
            ViewTools,
            *anchor_tools.groups(options),
            *sight_tools.groups(options),
            *vla_tools.groups(options),
        )

    def load(self, task: Task) -> Simulator:
        machine.prepare()
        from rpent_nb.robots.simulator import ArmSimulator

        return ArmSimulator(self.scene(task))

    def replay(self, task: Task, seed: int, actions: Floats) -> Replay:
        simulator = self.load(task)
        start = simulator.reset(seed)
        verdicts = [simulator.step(action) for action in actions[len(start.actions) :]]
        return Replay(start.solved or any(verdicts), simulator.data.qpos.copy(), independent=False)

    def qpos(self, state: Floats, size: int) -> Floats:
        return state[1 : 1 + size]

    def diagnose(self) -> Sequence[Check]:
        problem = machine.version_problem()
        checks = [Check("MuJoCo", not problem, problem or machine.MUJOCO_VERSION)]
        try:
            checks.append(Check("OpenGL", True, gl.select()))
        except RPentError as error:
            return [*checks, Check("OpenGL", False, str(error))]
        suites = self.suites()
        try:
            task = self.tasks(suites[0])[0]
            simulator = self.load(dataclasses.replace(task, model=next(iter(self.models), None)))
            simulator.reset(0)
            image = simulator.render(simulator.snapshot(), {}, "agentview", 64, "fast")
            simulator.close()
        except RPentError as error:
            return [*checks, Check("Scenes", False, str(error))]
        if image.std() < _BLANK:
            return [*checks, Check("Scenes", False, f"Images come out blank. {gl.INSTALL_HINT}")]
        detail = f"{len(suites)} suites; a scene loads, steps and renders"
        return [*checks, Check("Scenes", True, detail)]
