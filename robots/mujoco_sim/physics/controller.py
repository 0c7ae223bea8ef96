"""`OscController`: the compiled control step, bound to one model and its data."""

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics import osc, step
from rpent_nb.robots.mujoco_sim.physics.c_api import MjViews
from rpent_nb.robots.mujoco_sim.physics.sleeping import SleepingBodies
from rpent_nb.robots.mujoco_sim.scene import Arm


class OscController:
    """Steps the physics under operational-space control, with the Euler integrator.

    Attributes:
        state: The controller's state as one vector, which a snapshot must include: the goal
            position (3) and rotation (9), each finger's accumulated command, and the home posture.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> None:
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
        self._physics = MjViews.of(model, data)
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

    def step(self, action: Floats) -> None:
        """Run one control step.

        Args:
            action: Translation (3), rotation vector (3) and gripper command, each from -1 to 1. A
                positive gripper command closes the fingers.
        """
        options = self._model.opt
        visual = self._model.vis.global_
        saved_jacobian = options.jacobian
        saved_bvactive = visual.bvactive
        # Sparse algebra gives the same answer, and is faster while bodies sleep.
        options.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE
        # Otherwise MuJoCo clears a megabyte of flags at each substep, for a view we never draw.
        visual.bvactive = 0
        step.step(
            self._physics,
            self._arm,
            self._arm_state,
            self._setpoint,
            self._sleeping,
            action,
            self._skip_first_sensing,
        )
        options.jacobian = saved_jacobian
        visual.bvactive = saved_bvactive
        self._skip_first_sensing = False
