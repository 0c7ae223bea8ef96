"""RoboCasa365's kitchens, with a Panda on a mobile base.

RoboCasa needs another robosuite than LIBERO does, so it runs in a process of its own.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, get_args

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import find_name
from rpent_nb.env.inspector import Inspector
from rpent_nb.env.interface import Env
from rpent_nb.env.oracle import Oracle
from rpent_nb.env.robot import Diagnostic, ReplayResult, Task
from rpent_nb.errors import RPentError, UsageError, unknown_name_message
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.render import fork_safety, gl_backend
from rpent_nb.robots.robocasa import catalog
from rpent_nb.robots.robocasa.install import find_install
from rpent_nb.robots.robocasa.options import Assets, RoboCasaOptions
from rpent_nb.robots.robocasa.outline import CAMERAS
from rpent_nb.robots.robocasa.process import KitchenRecipe
from rpent_nb.robots.robocasa.tools import TOOLSETS, kitchen_tools
from rpent_nb.robots.rpent_server.episode import ROBOCASA, AttachesToRPent
from rpent_nb.robots.rpent_server.robocasa_env import RoboCasaServerEnv
from rpent_nb.robots.tools import direct_action
from rpent_nb.tools.definition import ToolGroup

__all__ = ["RoboCasa"]


class RoboCasa(AttachesToRPent, BaseArmRobot):
    """The RoboCasa365 benchmark, as a robot plug-in. Each of its tasks is a suite of one."""

    guides = Path(__file__).with_name("guides")
    declared_options = RoboCasaOptions
    server_kind = ROBOCASA
    spec_cameras = CAMERAS
    toolsets = TOOLSETS
    groups = catalog.GROUPS
    optional_tools = MappingProxyType(direct_action.OPTIONAL_TOOLS)

    def suites(self) -> Sequence[str]:
        return list(catalog.TASKS)

    def suite(self, name: str) -> str:
        if find_name(name, (*catalog.TASKS, *self.groups)):
            return super().suite(name)
        problem = unknown_name_message("suite", name, catalog.TASKS)
        raise UsageError(f"{problem} See rpent tasks --robot robocasa.")

    def tasks(self, suite: str) -> Sequence[Task]:
        instruction = f"{suite}: each seed draws its own kitchen and instruction"
        return [Task(suite, 0, instruction, scene_seed=0)]

    def task(self, suite: str, index: int, seed: int) -> Task:
        return dataclasses.replace(super().task(suite, index, seed), scene_seed=seed)

    def uses_stand_ins(self, task: Task) -> bool:
        """Return whether a task's scene is made of generated assets, so that its result says so."""
        return RoboCasaOptions(**task.episode_options).assets == "stand-in"

    def guide(self, task: Task) -> str:
        # The arm's shared guide is left out: it is written for a table, and a base that faces +x.
        return (self.guides / "robot.md").read_text(encoding="utf-8").strip()

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        return (*kitchen_tools(options), *direct_action.direct_action_tools(options))

    def load(self, task: Task) -> Env:
        if task.episode_options.get("env_endpoint"):
            return RoboCasaServerEnv(task)
        recipe = _recipe(task)
        setup.prepare()
        fork_safety.claim_gl()
        from rpent_nb.robots.robocasa.env import KitchenEnv

        return KitchenEnv(recipe)

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        return _recipe(task).replay(actions)

    def qpos(self, state: Floats, size: int) -> Floats:
        return state[1 : 1 + size]

    def oracle(self) -> Oracle:
        from rpent_nb.robots.robocasa.oracle import KitchenOracle

        return KitchenOracle()

    def inspector(self, task: Task, loaded: Any) -> Inspector | None:
        from rpent_nb.robots.robocasa.inspector import KitchenInspector
        from rpent_nb.robots.robocasa.view import KitchenView

        return KitchenInspector(loaded) if isinstance(loaded, KitchenView) else None

    def choose_gpu(self, index: int) -> None:
        gl_backend.choose_gpu(index)

    def diagnose(self) -> Sequence[Diagnostic]:
        try:
            checks = [Diagnostic("OpenGL", True, gl_backend.select())]
        except RPentError as error:
            checks = [Diagnostic("OpenGL", False, str(error))]
        found, problems = [], []
        for assets in get_args(Assets):
            try:
                found.append(
                    f"{find_install(None, assets).versions['robocasa']} on {assets} assets"
                )
            except RPentError as error:
                problems.append(str(error))
        return [*checks, Diagnostic("RoboCasa", bool(found), "; ".join(found or problems[:1]))]


def _recipe(task: Task) -> KitchenRecipe:
    options = RoboCasaOptions(**task.episode_options)
    install = find_install(options.env_python, options.assets)
    return KitchenRecipe(install, task.suite, options.split, task.scene_seed or 0)
