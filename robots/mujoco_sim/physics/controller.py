"""`OscController`: the compiled control step, bound to one model and its data."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics import failures, osc, step
from rpent_nb.robots.mujoco_sim.physics.c_api import MjViews
from rpent_nb.robots.mujoco_sim.physics.error_trap import ErrorTrap
from rpent_nb.robots.mujoco_sim.physics.sleeping import SleepingBodies
from rpent_nb.robots.mujoco_sim.scene import Arm

_EULER = int(mujoco.mjtIntegrator.mjINT_EULER)
_MOST_SUBSTEPS = 5000  # Such a step takes about half a second, and can't be interrupted.


class StepTiming(NamedTuple):
    """How a scene is integrated as it was built, before any edit to its model.

    Attributes:
        timestep: The model's `opt.timestep`, in seconds.
        substeps: The number of those in one control step.
        integrator: The model's `opt.integrator`.
    """

    timestep: float
    substeps: int
    integrator: int


class OscController:
    """Steps the physics under operational-space control, with the Euler integrator.

    Attributes:
        state: The controller's state as one vector, which a snapshot must include: the goal
            position (3) and rotation (9), each finger's accumulated command, and the home posture.
    """

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm, timing: StepTiming
    ) -> None:
        joints = len(arm.dofs)
        self.state = np.zeros(12 + len(arm.finger_motors) + joints)
        pos, mat, fingers, home = np.split(self.state, [3, 12, -joints])
        self._model = model
        self._data = data
        self._arm = arm._replace(home=home)
        self._setpoint = osc.Setpoint(pos, mat.reshape(3, 3), fingers)
        self._arm_state = osc.ArmState(
            pos=np.zeros(3),
            mat=np.zeros((3, 3)),
            joints=np.zeros(joints),
            speeds=np.zeros(joints),
            jacobian=np.zeros((6, joints)),
            mass=np.zeros((joints, joints)),
        )
        self._timing = timing
        self._timestep = timing.timestep
        self._built_finger_rate = arm.finger_rate
        self._trap = ErrorTrap()
        self._physics = MjViews.of(model, data, self._trap)
        self._sleeping = SleepingBodies.of(model, data)
        self._skip_first_sensing = False

    def reset(self, home: Floats) -> None:
        """Clear the data, and put the arm in a home posture.

        robosuite reads the arm's state here, and does not read it again after an initial state is
        set. Its first substep therefore acts on the home posture, and ours must do the same.

        Args:
            home: The arm's joint positions, in radians. Shape (arm joints,).
        """
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[self._arm.qpos] = self._arm.home[:] = home
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_crb(self._model, self._data)
        osc.sense(self._physics, self._arm, self._arm_state)
        self._setpoint.pos[:] = self._arm_state.pos
        self._setpoint.mat[:] = self._arm_state.mat
        self._setpoint.fingers[:] = 0
        self._skip_first_sensing = True

    def step(self, action: Floats) -> str | None:
        """Run one control step, in as many substeps as the model's timestep now needs.

        Args:
            action: Translation (3), rotation vector (3) and gripper command, each from -1 to 1. A
                positive gripper command closes the fingers.

        Returns:
            None, or a sentence that says why the step failed. The data must then be restored.
        """
        options = self._model.opt
        if options.timestep != self._timestep and (problem := self._use_timestep(options.timestep)):
            return problem
        if options.integrator not in (self._timing.integrator, _EULER):
            return f"model.opt.integrator is {options.integrator}, but only Euler (0) is supported."
        visual = self._model.vis.global_
        saved_jacobian = options.jacobian
        saved_bvactive = visual.bvactive
        # Sparse algebra gives the same answer, and is faster while bodies sleep.
        options.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE
        # Otherwise MuJoCo clears a megabyte of flags at each substep, for a view we never draw.
        visual.bvactive = 0
        self._physics.fatal_warnings[:] = 0
        try:
            step.step(
                self._physics,
                self._arm,
                self._arm_state,
                self._setpoint,
                self._sleeping,
                action,
                self._skip_first_sensing,
            )
        finally:
            options.jacobian = saved_jacobian
            visual.bvactive = saved_bvactive
        self._skip_first_sensing = False
        return self._failure()

    def _failure(self) -> str | None:
        """Say what went wrong in the latest step, if anything did."""
        if message := self._trap.take_message():
            mujoco.mj_resetData(self._model, self._data)  # The error left MuJoCo's stack in use.
            return failures.describe_fatal_error(message)
        if np.count_nonzero(self._physics.fatal_warnings):
            return failures.describe_fatal_warning(self._model, self._data)
        return None

    def _use_timestep(self, timestep: float) -> str | None:
        """Fit the substeps to a timestep, so that the control period stays. Or say why not."""
        built = self._timing
        period = built.timestep * built.substeps
        substeps = round(period / timestep) if timestep >= period / _MOST_SUBSTEPS else 0
        if not math.isclose(substeps * timestep, period, rel_tol=1e-6):
            return (
                f"model.opt.timestep is {timestep:g}, but it must divide the control period of "
                f"{period:g} s into 1 to {_MOST_SUBSTEPS} equal substeps, as {built.timestep:g} "
                "does."
            )
        # The fingers' rate is per substep.
        finger_rate = self._built_finger_rate * (built.substeps / substeps)
        self._arm = self._arm._replace(substeps=substeps, finger_rate=finger_rate)
        self._sleeping.still[:] = False  # A step of one substep never updates this.
        self._timestep = timestep
        return None
