"""The MuJoCo simulator for one arm in one scene, on the compiled control step."""

import dataclasses
import functools
from collections.abc import Callable

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import Edits
from rpent_nb.env.simulator import Start
from rpent_nb.robots.arm.end_effector import EndEffectorState, signed_rotation_vector
from rpent_nb.robots.arm.interface import ArmInterface, ArmSpec
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface
from rpent_nb.robots.mujoco_sim.arm_model import read_arm_model
from rpent_nb.robots.mujoco_sim.force_sensors import ForceSensors
from rpent_nb.robots.mujoco_sim.live_scene import LiveScene
from rpent_nb.robots.mujoco_sim.physics.controller import OscController, StepTiming
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS, MujocoStateRenderer


class MujocoArm:
    """The `ArmInterface` of a `MujocoArmSimulator`. It has `SensesContact` and `PredictsMotion`."""

    def __init__(self, simulator: "MujocoArmSimulator") -> None:
        scene = simulator.scene
        self._simulator = simulator
        self.spec = ArmSpec(
            base_position=scene.base,
            surface_z=scene.surface_z,
            max_opening=scene.gripper.widest,
            translation_scale=scene.arm.action_scale[0],
            rotation_scale=scene.arm.action_scale[3],
        )

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._simulator.hand(state)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])

    @property
    def model(self) -> ArmModel:
        return self._simulator.arm_model

    def joint_positions(self) -> Floats:
        return np.array(self._simulator.data.qpos[self._simulator.scene.arm.qpos])

    def force_reading(self) -> ForceReading:
        return self._simulator.force_sensors.read()

    def link_surface(self) -> LinkSurface:
        return self._simulator.force_sensors.surface()

    def free_position(self, state: Floats, action: Floats) -> Floats:
        return self._simulator.predict_without_contacts(state, action)


class MujocoArmSimulator(LiveScene):
    """Simulates one arm in a MuJoCo scene, under operational-space control.

    It implements `Simulator`, `HasArms`, `MasksItself` and `GroundTruthMasks`. An
    action is a translation (3), a rotation vector (3) and a gripper command, each in [-1, 1].
    """

    action_size = 7
    _SCENE_HOLDERS = (*LiveScene._SCENE_HOLDERS, "_controller", "_replay_copy", "force_sensors")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.data = mujoco.MjData(self.model)
        options = self.model.opt
        self._timing = StepTiming(options.timestep, scene.arm.substeps, options.integrator)
        self._controller = OscController(self.model, self.data, scene.arm, self._timing)

    def reset(self, seed: int) -> Start:
        """Put the scene in the seed's initial layout, and run the actions that let it settle."""
        layout = self.scene.rules.layout(seed)
        self._edits.restore({})
        self._place_fixtures(layout.fixture_poses)
        self._controller.reset(self.scene.arm.home if layout.home is None else layout.home)
        self.data.time = layout.time
        self.data.qpos[:] = layout.qpos
        self.data.qvel[:] = layout.qvel
        verdicts = [self.step(action) for action in self.scene.settling]
        return Start(self.scene.settling, any(verdicts))

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Return whether `actions` alone lead from `start` to `end`. The live state is kept."""
        if not self._has_physics_of(edits):
            return False
        data, controller = self._replay_copy
        mujoco.mj_setState(self.model, data, start[self._physics], PHYSICS)
        controller.state[:] = start[self._controller_state]
        for action in actions:
            if controller.step(action):
                return False
        reached = start.copy()
        mujoco.mj_getState(self.model, data, reached[self._physics], PHYSICS)
        reached[self._controller_state] = controller.state
        return np.array_equal(reached[:-1], end[:-1])

    def predict_without_contacts(self, start: Floats, action: Floats) -> Floats:
        """Return the end effector's position after one step of a copy in which nothing collides."""
        data, controller = self._replay_copy
        mujoco.mj_setState(self.model, data, start[self._physics], PHYSICS)
        controller.state[:] = start[self._controller_state]
        flags = self.model.opt.disableflags
        self.model.opt.disableflags = flags | mujoco.mjtDisableBit.mjDSBL_CONTACT.value
        try:
            controller.step(action)
        finally:
            self.model.opt.disableflags = flags
        mujoco.mj_kinematics(self.model, data)
        return np.array(data.site_xpos[self.scene.arm.site])

    def hand(self, state: Floats | None = None) -> EndEffectorState:
        """Return the end effector's state in a snapshot, or now if `state` is None."""
        return (
            self.read_end_effector(self.data, self._grip)
            if state is None
            else self._end_effector_in(state)
        )

    def arm(self, name: str) -> ArmInterface:
        """Return the scene's only arm."""
        return MujocoArm(self)

    def vla_state(self) -> Floats:
        """Return the end effector's position and rotation vector, then the finger joints."""
        return self.vla_state_in(self.snapshot())

    def vla_state_in(self, state: Floats) -> Floats:
        """Return what `vla_state` gives in a snapshot, at the moment of `sampled_state`."""
        arm = self.scene.arm
        with self._posed(self.sampled_state(state)) as data:
            w, *axis = data.xquat[self.scene.gripper.body]
            rotation = signed_rotation_vector(w, axis)
            # Joints are read directly, so they are only one substep old.
            speeds = data.qvel[arm.finger_dofs]
            fingers = state[1:][arm.finger_qpos] - self.model.opt.timestep * speeds
            return np.array([*data.site_xpos[arm.site], *rotation, *fingers])

    def sampled_state(self, state: Floats) -> Floats:
        """Return a snapshot with the poses that LIBERO's observation of it has. Do not step it.

        LIBERO samples its sensors after the last substep but one, when the poses are a further
        substep old. That is up to 2 mm in a fast move, so those two substeps are taken back.
        """
        data, substep_s = self._scratch, self.model.opt.timestep
        mujoco.mj_setState(self.model, data, state[self._physics], PHYSICS)
        # The warm start is the last substep's acceleration.
        velocities = 2 * data.qvel - substep_s * data.qacc_warmstart
        sampled = state.copy()
        mujoco.mj_integratePos(self.model, sampled[1 : 1 + self.model.nq], velocities, -substep_s)
        return sampled

    def twin(self) -> Callable[[], MujocoStateRenderer]:
        """Copy the unedited scene, and return a function that builds a render copy from it."""
        scene = dataclasses.replace(self.scene, model=self.model_for_render_copy())
        return functools.partial(MujocoStateRenderer, scene, self.canvas)

    @functools.cached_property
    def arm_model(self) -> ArmModel:
        """The arm's own kinematics and collision shapes."""
        return read_arm_model(self.scene)

    @functools.cached_property
    def force_sensors(self) -> ForceSensors:
        """The arm's joint torque sensors and its wrist sensor."""
        return ForceSensors(self.scene, self.data)

    def _advance(self, action: Floats) -> str | None:
        if problem := self._controller.step(action):
            return problem
        self._grip = float(action[6])
        return None

    def _read_controller(self) -> Floats:
        return self._controller.state

    def _write_controller(self, state: Floats) -> None:
        self._controller.state[:] = state

    @functools.cached_property
    def _replay_copy(self) -> tuple[mujoco.MjData, OscController]:
        data = mujoco.MjData(self.model)
        return data, OscController(self.model, data, self.scene.arm, self._timing)
