"""LIBERO and LIBERO-PRO, with the Franka Panda."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from rpent_nb.errors import RPentError
from rpent_nb.options import Options
from rpent_nb.robot import Check, Floats, Replay, Simulator, Task
from rpent_nb.robots import anchor_tools, gl, sight_tools, skills, vla_tools
from rpent_nb.robots.libero import catalog, package, stock
from rpent_nb.robots.motion_tools import MotionTools
from rpent_nb.robots.view_tools import ViewTools
from rpent_nb.tools import ToolGroup

__all__ = ["Libero"]


class Libero:
    """Implements `rpent_nb.robot.Robot`."""

    packages: tuple[str, ...] = (*package.DISTRIBUTIONS, "numba")
    guide = Path(__file__).with_name("guides") / "robot.md"
    groups: Mapping[str, Sequence[str]] = MappingProxyType({"libero_pro": catalog.LEADERBOARD})

    def suites(self) -> Sequence[str]:
        return catalog.suites()

    def tasks(self, suite: str) -> Sequence[Task]:
        return catalog.tasks(suite)

    def task(self, suite: str, index: int, seed: int) -> Task:
        return catalog.task(suite, index, seed)

    def initial_state(self, seed: int) -> int:
        return seed % catalog.STATES_PER_TASK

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
        package.prepare()  # It settles the GL backend, which must precede MuJoCo's import.
        from rpent_nb.robots.libero.build import load_scene
        from rpent_nb.robots.simulator import ArmSimulator

        return ArmSimulator(load_scene(catalog.task(task.suite, task.index)))

    def replay(self, task: Task, seed: int, actions: Floats) -> Replay:
        return stock.replay(task.suite, task.index, seed, actions)

    def qpos(self, state: Floats, size: int) -> Floats:
        return state[1 : 1 + size]

    def diagnose(self) -> Sequence[Check]:
        problem = package.version_problem()
        checks = [Check("MuJoCo", not problem, problem or package.MUJOCO_VERSION)]
        try:
            checks.append(Check("OpenGL", True, gl.select()))
        except RPentError as error:
            return [*checks, Check("OpenGL", False, str(error))]
        try:
            simulator = self.load(catalog.task("libero_object", 0))
            simulator.reset(0)
            image = simulator.render(simulator.snapshot(), {}, "agentview", 64, "fast")
            simulator.close()
        except RPentError as error:
            return [*checks, Check("LIBERO", False, str(error))]
        if image.std() < 5:
            return [*checks, Check("LIBERO", False, f"Images come out blank. {gl.INSTALL_HINT}")]
        detail = f"{len(catalog.suites())} suites; a scene loads, steps and renders"
        return [*checks, Check("LIBERO", True, detail)]
