"""`TwoArmSimulator`: robosuite's own environment for two arms, with exact snapshots."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import Edits
from rpent_nb.env.simulator import Start
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface
from rpent_nb.robots.mujoco_sim.arm_model import read_arm_model
from rpent_nb.robots.mujoco_sim.arms_renderer import RecordedArm, SeveralArmRenderer
from rpent_nb.robots.mujoco_sim.force_sensors import ForceSensors
from rpent_nb.robots.mujoco_sim.live_scene import LiveScene
from rpent_nb.robots.mujoco_sim.physics import failures
from rpent_nb.robots.mujoco_sim.state_renderer import end_effector_of
from rpent_nb.robots.robosuite import reference_env
from rpent_nb.robots.robosuite.two_arms.build import read_arm_scenes
from rpent_nb.robots.robosuite.two_arms.suites import ARMS
from rpent_nb.robots.robosuite_common import customization
from rpent_nb.robots.robosuite_common.package import compiling_in_parts, model_files

_ARM_ACTION_SIZE = 7  # A translation, a rotation vector and the gripper's command, which is last.


class RobosuiteArm(RecordedArm):
    """The `ArmInterface` of one of the two arms, with every optional capability."""

    def __init__(self, simulator: "TwoArmSimulator", name: str) -> None:
        super().__init__(simulator, name)
        self._simulator = simulator
        self._scene = scene = simulator.arm_scenes[name]
        base = simulator.data.xmat[scene.model.body_rootid[scene.gripper.body]]
        self.spec = ArmSpec(
            base_position=scene.base,
            surface_z=scene.surface_z,
            max_opening=scene.gripper.widest,
            base_yaw=math.atan2(base[3], base[0]),
            translation_scale=scene.arm.action_scale[0],
            rotation_scale=scene.arm.action_scale[3],
        )

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        if state is not None:
            return super().end_effector(state)
        return end_effector_of(self._scene, self._simulator.data, self._simulator.grip(self._name))

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])

    @property
    def model(self) -> ArmModel:
        return self._model

    def joint_positions(self) -> Floats:
        return np.array(self._simulator.data.qpos[self._scene.arm.qpos])

    def force_reading(self) -> ForceReading:
        return self._sensors.read()

    def link_surface(self) -> LinkSurface:
        return self._sensors.surface()

    def free_position(self, state: Floats, action: Floats) -> Floats:
        return self.end_effector(self._simulator.step_without_contacts(state, action)).position

    @functools.cached_property
    def _model(self) -> ArmModel:
        return read_arm_model(self._scene)

    @functools.cached_property
    def _sensors(self) -> ForceSensors:
        return ForceSensors(self._scene, self._simulator.data)


class TwoArmSimulator(SeveralArmRenderer, LiveScene):
    """Steps a robosuite environment for two arms, with its own OSC_POSE controllers.

    It implements `Simulator`, `HasArms`, `MasksItself` and `GroundTruthMasks`. An action is the
    left arm's seven numbers, and then the right arm's.

    Args:
        suite: The environment's name, such as "TwoArmLift".
        model: The name of both arms, such as "Panda".
    """

    action_size = _ARM_ACTION_SIZE * len(ARMS)
    _SCENE_HOLDERS = (*SeveralArmRenderer._SCENE_HOLDERS, "data", "_env", "_arms")

    def __init__(self, suite: str, model: str) -> None:
        if changes := customization.find(suite):
            customization.warn_of_changed_task(changes, f"{suite} with the {model}")
        with model_files() as files, compiling_in_parts():
            self._env = env = reference_env.make_env(suite, model)
        for name in env.observation_names:  # Nothing reads them, and they cost a tenth of a step.
            env.modify_observable(name, "enabled", False)
        super().__init__(read_arm_scenes(suite, env, files))
        self.data = env.sim.data._data
        self._second_grip = self._grip
        self._arms = {name: RobosuiteArm(self, name) for name in ARMS}

    def arm(self, name: str) -> RobosuiteArm:
        """Return the `left` or the `right` arm."""
        return self._arms[name]

    def grip(self, name: str) -> float:
        """Return an arm's last gripper command."""
        return self._grip if name == ARMS[0] else self._second_grip

    def reset(self, seed: int) -> Start:
        """Reset robosuite's environment with a seed, and run the actions that let it settle."""
        self._edits.restore({})
        self.scene.rules.layout(seed)
        verdicts = [self.step(action) for action in self.scene.settling]
        return Start(self.scene.settling, any(verdicts))

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Return whether `actions` alone lead from `start` to `end`. The live state is kept."""
        if not self._has_physics_of(edits):
            return False
        with self._rewound_to(start):
            has_failed = any(self._advance(action) for action in actions)
            return not has_failed and np.array_equal(self.snapshot(), end)

    def step_without_contacts(self, start: Floats, action: Floats) -> Floats:
        """Return the snapshot after one step in which nothing collides. The live state is kept."""
        with self._rewound_to(start):
            self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
            self._advance(action)
            return self.snapshot()

    def twin(self) -> Callable[[], SeveralArmRenderer]:
        """Copy the unedited scene, and return a function that builds a render copy from it."""
        model = self.model_for_render_copy()
        scenes = {
            name: dataclasses.replace(scene, model=model) for name, scene in self.arm_scenes.items()
        }
        return functools.partial(SeveralArmRenderer, scenes, self.canvas)

    def close(self) -> None:
        """Free the GL context, the scene and robosuite's environment."""
        if "_env" in vars(self):
            self._env.close()
        super().close()

    def _advance(self, action: Floats) -> str | None:
        if (timestep := self.model.opt.timestep) != self._env.model_timestep:
            return (
                f"model.opt.timestep is {timestep:g}, but robosuite's controllers need "
                f"{self._env.model_timestep:g}."
            )
        warnings = failures.fatal_warning_counts(self.data)
        warnings[:] = 0
        try:
            self._env.step(np.array(action, np.float64))
        except (mujoco.FatalError, np.linalg.LinAlgError) as error:
            mujoco.mj_resetData(self.model, self.data)  # The error left MuJoCo's stack in use.
            return failures.describe_fatal_error(error)
        if warnings.any():
            return failures.describe_fatal_warning(self.model, self.data)
        self._grip, self._second_grip = map(float, np.reshape(action, (len(ARMS), -1))[:, -1])
        return None

    @contextmanager
    def _rewound_to(self, state: Floats) -> Iterator[None]:
        """Go to a snapshot inside a `with` block, and put the data and the model back after it."""
        live, edits = self.snapshot(), self.model_edits()
        self.restore(state, edits)
        try:
            yield
        finally:
            self.restore(live, edits)

    def _read_controller(self) -> Floats:
        parts = [
            part
            for robot in self._env.robots
            for part in (
                robot.controller.goal_pos,
                robot.controller.goal_ori.ravel(),
                robot.controller.initial_joint,
                _finger_commands(robot.gripper),
            )
        ]
        return np.concatenate([*parts, [self._second_grip]], dtype=np.float64)

    def _write_controller(self, state: Floats) -> None:
        self._second_grip = float(state[-1])
        for robot, part in zip(self._env.robots, np.split(state[:-1], len(ARMS)), strict=True):
            controller = robot.controller
            ends = np.cumsum([3, 9, len(controller.initial_joint)])
            position, rotation, posture, fingers = np.split(part.copy(), ends)
            controller.goal_pos, controller.goal_ori = position, rotation.reshape(3, 3)
            controller.initial_joint = posture
            controller.new_update = True  # As after any step: it reads the arm before it acts.
            robot.gripper.current_action = fingers


def _finger_commands(gripper: Any) -> Floats:
    """Return the command that a gripper has built up for each actuator. Some keep one for all."""
    return np.broadcast_to(gripper.current_action, len(gripper.actuators))
