"""Bind the compiled control loop to one model and its data."""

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
        memory: The goals, the fingers' accumulated command and the home posture. A
            snapshot needs them all.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> None:
        joints = len(arm.dofs)
        self.memory = np.zeros(12 + len(arm.finger_motors) + joints)
        pos, mat, fingers, home = np.split(self.memory, [3, 12, -joints])
        self._model, self._data, self._arm = model, data, arm._replace(home=home)
        self._goals = osc.Setpoint(pos, mat.reshape(3, 3), fingers)
        self._reading = osc.ArmState(
            pos=np.zeros(3),
            mat=np.zeros((3, 3)),
            joints=np.zeros(joints),
            speeds=np.zeros(joints),
            jacobian=np.zeros((6, joints)),
            mass=np.zeros((joints, joints)),
        )
        self._physics = MjViews.of(model, data)
        self._resting = SleepingBodies.of(model, data)
        self._stale = False

    def reset(self, home: Floats) -> None:
        """Clear the data and put the arm in a home posture.

        robosuite senses the arm here, and does not sense again after an initial state is set. So
        its first substep acts on the home posture, and ours must as well.
        """
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[self._arm.qpos] = self._arm.home[:] = home
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_crb(self._model, self._data)
        osc.sense(self._physics, self._arm, self._reading)
        self._goals.pos[:] = self._reading.pos
        self._goals.mat[:] = self._reading.mat
        self._goals.fingers[:] = 0
        self._stale = True

    def step(self, action: Floats) -> None:
        """Run one control step."""
        # Sparse algebra gives the same answer, and gains from the objects that are set aside.
        options, visual = self._model.opt, self._model.vis.global_
        jacobian, options.jacobian = options.jacobian, mujoco.mjtJacobian.mjJAC_SPARSE
        # Else MuJoCo clears a megabyte of flags at each substep, for a view that is never drawn.
        flagging, visual.bvactive = visual.bvactive, 0
        step.step(
            self._physics, self._arm, self._reading, self._goals, self._resting, action, self._stale
        )
        options.jacobian, visual.bvactive, self._stale = jacobian, flagging, False
