"""Bind the compiled control loop to one model and its data."""

import mujoco
import numpy as np

from rpent_nb.robot import Floats
from rpent_nb.robots import osc
from rpent_nb.robots.scene import Arm


class Controller:
    """Steps the physics under operational-space control, with the Euler integrator.

    Attributes:
        memory: The goals and the fingers' accumulated command. A snapshot needs them all.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> None:
        self._model, self._data, self._arm = model, data, arm
        joints = len(arm.dofs)
        self.memory = np.zeros(12 + len(arm.finger_motors))
        self._goals = osc.Goals(self.memory[:3], self.memory[3:12].reshape(3, 3), self.memory[12:])
        self._reading = osc.Reading(
            pos=np.zeros(3),
            mat=np.zeros((3, 3)),
            joints=np.zeros(joints),
            speeds=np.zeros(joints),
            jacobian=np.zeros((6, joints)),
            mass=np.zeros((joints, joints)),
        )
        self._physics = osc.Physics(
            model=model._address,
            data=data._address,
            qpos=data.qpos,
            qvel=data.qvel,
            ctrl=data.ctrl,
            bias=data.qfrc_bias,
            sparse_mass=data.qM,
            site_pos=data.site_xpos,
            site_mat=data.site_xmat,
            warm_start=data.qacc_warmstart,
            solver_iterations=data.solver_niter,
            solver_gradient=data.solver.gradient[:1],
            full_jacobian=np.zeros((6, model.nv)),
            full_mass=np.zeros((model.nv, model.nv)),
        )
        self._stale = False

    def reset(self) -> None:
        """Clear the data and put the arm in its home posture.

        robosuite senses the arm here, and does not sense again after an initial state is set. So
        its first substep acts on the home posture, and ours must as well.
        """
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[self._arm.qpos] = self._arm.home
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
        osc.step(self._physics, self._arm, self._reading, self._goals, action, self._stale)
        self._stale = False
