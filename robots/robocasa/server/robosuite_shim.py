"""Give the released robosuite 1.5.2 the three things that RoboCasa365 needs from its successor.

They are: building the scene at the first reset, MuJoCo's `multiccd` flag, and the base controller
`JOINT_VELOCITY_LEGACY`. A robosuite that has them is left alone.
"""

import importlib
import inspect
import xml.etree.ElementTree as ET
from typing import Any

import numpy as np
from robosuite.controllers.parts.mobile_base import MobileBaseJointVelocityController
from robosuite.environments.manipulation.manipulation_env import ManipulationEnv
from robosuite.models.tasks import Task
from robosuite.utils.transform_utils import mat2euler

# What robosuite's constructor calls to build a scene, which a reset then does again.
_BUILD_STEPS = (
    "_load_model",
    "_initialize_sim",
    "initialize_renderer",
    "_reset_internal",
    "_setup_observables",
)


class BaseFrameVelocityController(MobileBaseJointVelocityController):  # type: ignore[misc]
    """Drive the base in its own frame. The released one rotates the command the wrong way."""

    def set_goal(self, action: np.ndarray, set_qpos: object = None) -> None:
        """Take (forward, left, yaw) velocities, each from -1 to 1."""
        super().set_goal(np.array(action, float))
        yaw = mat2euler(self.get_base_pose()[1])[2] - mat2euler(self.init_ori)[2]
        forward, left = action[:2]
        self.goal_qvel[0] = forward * np.cos(yaw) - left * np.sin(yaw)
        self.goal_qvel[1] = forward * np.sin(yaw) + left * np.cos(yaw)


def apply() -> None:
    """Patch robosuite in this process, unless it needs none or has been patched."""
    if "load_model_on_init" in inspect.signature(ManipulationEnv.__init__).parameters:
        return
    _allow_building_at_reset()
    _allow_multiccd()
    _add_base_controller()


def _allow_building_at_reset() -> None:
    construct = ManipulationEnv.__init__

    def construct_lazily(env: Any, *args: Any, load_model_on_init: bool = True, **kw: Any) -> None:
        skipped = () if load_model_on_init else _BUILD_STEPS
        env.sim = None  # RoboCasa looks at it when it draws a scene again.
        for step in skipped:
            setattr(env, step, dict)  # does nothing, and returns no observables
        construct(env, *args, **kw)
        for step in skipped:
            delattr(env, step)

    ManipulationEnv.__init__ = construct_lazily


def _allow_multiccd() -> None:
    construct = Task.__init__

    def construct_with_flags(
        task: Any,
        *args: Any,
        enable_multiccd: bool = False,
        enable_sleeping_islands: bool = False,  # RoboCasa never sets it
        **keywords: Any,
    ) -> None:
        construct(task, *args, **keywords)
        if enable_multiccd:
            ET.SubElement(task.root.find("option"), "flag", multiccd="enable")

    Task.__init__ = construct_with_flags


def _add_base_controller() -> None:
    factories: Any = importlib.import_module("robosuite.controllers.parts.controller_factory")
    released = factories.mobile_base_controller_factory

    def make_controller(name: str, params: dict[str, Any]) -> Any:
        if name == "JOINT_VELOCITY_LEGACY":
            return BaseFrameVelocityController(interpolator=None, **params)
        return released(name, params)

    factories.mobile_base_controller_factory = make_controller
