"""Operational-space control (OSC) of the end effector, compiled with numba.

The control law is robosuite's OSC_POSE, with position and orientation uncoupled. Tests compare our
trajectories with robosuite's, so its rounding is matched too, wherever that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import (
    MjViews,
    compiled,
    inner,
    mj_full_m,
    mj_jac_site,
)
from rpent_nb.robots.mujoco_sim.scene import Arm


class ArmState(NamedTuple):
    """The state of an arm of n joints, as the controller last read it.

    Attributes:
        pos: The end effector's position in the world frame, in metres. Shape (3,).
        mat: Its rotation matrix. Shape (3, 3).
        joints: The joint positions, in radians. Shape (n,).
        speeds: The joint velocities, in radians a second. Shape (n,).
        jacobian: The end effector's Jacobian, linear rows first. Shape (6, n).
        mass: The arm's mass matrix. Shape (n, n).
    """

    pos: Floats
    mat: Floats
    joints: Floats
    speeds: Floats
    jacobian: Floats
    mass: Floats


class Setpoint(NamedTuple):
    """The controller's targets, which persist from one step to the next.

    Attributes:
        pos: The goal position in the world frame, in metres. Shape (3,).
        mat: The goal rotation matrix. Shape (3, 3).
        fingers: Each finger actuator's command, from -1 to 1.
    """

    pos: Floats
    mat: Floats
    fingers: Floats


@inner
def _product(a: Floats, b: Floats) -> Floats:
    # At these sizes a loop beats the call into BLAS.
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


@inner
def _solve(matrix: Floats, right: Floats) -> Floats:
    """Solve by Gauss-Jordan elimination. The matrices are positive definite: no pivoting."""
    a, x = matrix.copy(), right.copy()
    for pivot in range(len(a)):
        for row in range(len(a)):
            if row != pivot:
                factor = a[row, pivot] / a[pivot, pivot]
                for j in range(pivot, len(a)):
                    a[row, j] -= factor * a[pivot, j]
                for j in range(x.shape[1]):
                    x[row, j] -= factor * x[pivot, j]
    for row in range(len(a)):
        for j in range(x.shape[1]):
            x[row, j] /= a[row, row]
    return x


@inner
def _rotation(x: float, y: float, z: float) -> Floats:
    """Return the rotation matrix of a rotation vector, rounded as robosuite rounds it.

    robosuite goes through a single-precision quaternion. In double precision our goal would differ
    from its goal by 1e-7, a hundred times what the parity tests allow.
    """
    angle = math.sqrt(x * x + y * y + z * z)
    q = np.empty(4, np.float32)
    q[0] = math.cos(angle / 2)
    q[1] = x / angle * math.sin(angle / 2)
    q[2] = y / angle * math.sin(angle / 2)
    q[3] = z / angle * math.sin(angle / 2)
    q *= math.sqrt(2.0 / np.dot(q, q))
    out = np.empty((3, 3))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        out[i, i] = 1.0 - np.float64(q[j + 1] * q[j + 1]) - np.float64(q[k + 1] * q[k + 1])
        out[i, j] = q[i + 1] * q[j + 1] - q[k + 1] * q[0]
        out[j, i] = q[i + 1] * q[j + 1] + q[k + 1] * q[0]
    return out


@compiled
def sense(physics: MjViews, arm: Arm, state: ArmState) -> None:
    """Read the arm's state into `state`. MuJoCo's position stage must be up to date."""
    jacobian, mass = physics.full_jacobian, physics.full_mass
    linear, angular = jacobian.ctypes.data, jacobian[3:].ctypes.data
    mj_jac_site(physics.model, physics.data, linear, angular, arm.site)
    mj_full_m(physics.model, mass.ctypes.data, physics.sparse_mass.ctypes.data)
    for i in range(3):
        state.pos[i] = physics.site_pos[arm.site, i]
        for j in range(3):
            state.mat[i, j] = physics.site_mat[arm.site, 3 * i + j]
    for i, dof in enumerate(arm.dofs):
        state.joints[i] = physics.qpos[arm.qpos[i]]
        state.speeds[i] = physics.qvel[dof]
        for row in range(6):
            state.jacobian[row, i] = jacobian[row, dof]
        for j, other in enumerate(arm.dofs):
            state.mass[i, j] = mass[dof, other]


@inner
def set_goal(arm: Arm, state: ArmState, setpoint: Setpoint, action: Floats) -> None:
    """Set the goal pose to the current pose plus the action's scaled offset."""
    delta = np.empty(6)
    for i in range(6):
        delta[i] = min(max(action[i], -1.0), 1.0) * arm.action_scale[i]
    for i in range(3):
        setpoint.pos[i] = state.pos[i] + delta[i]
    # With no rotation the old goal is kept, which holds the end effector's orientation steady.
    if delta[3] ** 2 + delta[4] ** 2 + delta[5] ** 2 > 0:
        rotated = _product(_rotation(delta[3], delta[4], delta[5]), state.mat)
    elif delta[3] != 0 or delta[4] != 0 or delta[5] != 0:
        rotated = state.mat
    else:
        return
    for i in range(3):
        for j in range(3):
            setpoint.mat[i, j] = rotated[i, j]


@inner
def _torques(arm: Arm, state: ArmState, setpoint: Setpoint) -> Floats:
    """Return the joint torques, shape (n, 1), without gravity compensation."""
    jacobian, n = state.jacobian, len(arm.dofs)
    velocity = _product(jacobian, state.speeds.reshape(n, 1))
    acceleration = np.empty((6, 1))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        rotation_error = 0.0
        for axis in range(3):
            rotation_error += state.mat[j, axis] * setpoint.mat[k, axis]
            rotation_error -= state.mat[k, axis] * setpoint.mat[j, axis]
        acceleration[i, 0] = arm.kp[i] * (setpoint.pos[i] - state.pos[i])
        acceleration[i + 3, 0] = arm.kp[i + 3] * 0.5 * rotation_error
    for i in range(6):
        acceleration[i, 0] -= arm.kd[i] * velocity[i, 0]

    posture = np.empty((n, 1))
    for i in range(n):
        posture[i, 0] = arm.posture_kp * (arm.home[i] - state.joints[i])
        posture[i, 0] -= 2 * math.sqrt(arm.posture_kp) * state.speeds[i]

    # Add the pull toward the home posture, less the part of it that would move the end effector.
    transposed = jacobian.T.copy()
    inverse_inertia = _product(jacobian, _solve(state.mass, transposed))
    wrench = _solve(inverse_inertia, _product(jacobian, posture))
    for first in (0, 3):
        block = slice(first, first + 3)
        task_wrench = _solve(inverse_inertia[block, block].copy(), acceleration[block].copy())
        for i in range(3):
            wrench[first + i, 0] = task_wrench[i, 0] - wrench[first + i, 0]
    return _product(transposed, wrench) + _product(state.mass, posture)


@inner
def command(physics: MjViews, arm: Arm, state: ArmState, setpoint: Setpoint, grip: float) -> None:
    """Write the arm's torques and the fingers' targets to `ctrl`, for one substep."""
    torques = _torques(arm, state, setpoint)
    for i, motor in enumerate(arm.motors):
        torque = torques[i, 0] + physics.bias[arm.dofs[i]]
        physics.ctrl[motor] = min(max(torque, arm.torque_range[i, 0]), arm.torque_range[i, 1])
    for i, motor in enumerate(arm.finger_motors):
        unclipped = setpoint.fingers[i] + arm.finger_rate[i] * np.sign(grip)
        setpoint.fingers[i] = min(max(unclipped, -1.0), 1.0)
        low, high = arm.finger_range[i, 0], arm.finger_range[i, 1]
        physics.ctrl[motor] = 0.5 * (high + low) + 0.5 * (high - low) * setpoint.fingers[i]
