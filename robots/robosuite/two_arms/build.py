"""Describe a robosuite environment for two arms as a `Scene` for each arm."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from rpent_nb.robots.mujoco_sim.scene import SETTLING, Layout, Scene
from rpent_nb.robots.robosuite.two_arms.goals import Goal, read_goal
from rpent_nb.robots.robosuite.two_arms.suites import ARMS, CAMERAS, SURFACE_Z_M, TWO_ARM_SUITES
from rpent_nb.robots.robosuite_common.package import seeded
from rpent_nb.robots.robosuite_common.scene_extraction import read_arm, read_gripper, read_scene


@dataclasses.dataclass(frozen=True)
class RobosuiteRules:
    """The `Rules` of a scene whose robosuite environment is kept, to reset it and to judge it.

    Attributes:
        env: The environment.
        goal: The clauses of its test of success.
    """

    env: Any
    goal: Goal

    def layout(self, seed: int) -> Layout:
        """Reset the environment as a new one would be with this seed, and return its joints."""
        for robot in self.env.robots:  # robosuite's own reset keeps the fingers' last command.
            robot.gripper.current_action = np.zeros(robot.gripper.dof)
        with seeded(seed):
            self.env.reset()
        return Layout(self.env.sim.data.qpos.copy())

    def solved(self, data: mujoco.MjData) -> bool:
        """Return robosuite's verdict. `data` must be the environment's own."""
        return bool(self.env._check_success())


def read_arm_scenes(suite: str, env: Any, files: Iterable[str]) -> dict[str, Scene]:
    """Return the scene of each arm, by name. They share the environment's model.

    Args:
        suite: The environment's name.
        env: The environment.
        files: The files that its model was made from.
    """
    model = env.sim.model._model
    objects = {name: model.body(body).id for name, body in TWO_ARM_SUITES[suite].objects.items()}
    rules = RobosuiteRules(env, read_goal(suite, env))
    shared = dataclasses.replace(
        read_scene(env, rules, (), SURFACE_Z_M, objects, files=files),
        cameras={name: model.camera(theirs).id for name, theirs in CAMERAS.items()},
        settling=np.tile(SETTLING, len(ARMS)),
    )
    return {
        name: dataclasses.replace(
            shared,
            arm=read_arm(model, robot),
            gripper=read_gripper(env, robot),
            base=robot.base_pos.copy(),
        )
        for name, robot in zip(ARMS, env.robots, strict=True)
    }
