"""Operational-space control, compiled.

The law is that of robosuite's OSC_POSE, with position and orientation uncoupled. Tests hold it to
robosuite's trajectories, so its rounding is matched too, wherever that matters.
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
    """The arm as the controller last sensed it."""

    pos: Floats
    mat: Floats
    joints: Floats
    speeds: Floats
    jacobian: Floats
    mass: Floats


class Setpoint(NamedTuple):
    """What the controller carries from one step to the next."""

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
    """Gauss-Jordan elimination. The matrices are positive definite, so no pivoting is needed."""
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
    """The matrix of a rotation vector.

    robosuite goes through a single-precision quaternion. In double precision the goal would
    differ from its goal by 1e-7, a hundred times what parity allows.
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
def sense(physics: MjViews, arm: Arm, reading: ArmState) -> None:
    """Fill `reading`. The position stage of the physics must be up to date."""
    jacobian, mass = physics.full_jacobian, physics.full_mass
    linear, angular = jacobian.ctypes.data, jacobian[3:].ctypes.data
    mj_jac_site(physics.model, physics.data, linear, angular, arm.site)
    mj_full_m(physics.model, mass.ctypes.data, physics.sparse_mass.ctypes.data)
    for i in range(3):
        reading.pos[i] = physics.site_pos[arm.site, i]
        for j in range(3):
            reading.mat[i, j] = physics.site_mat[arm.site, 3 * i + j]
    for i, dof in enumerate(arm.dofs):
        reading.joints[i] = physics.qpos[arm.qpos[i]]
        reading.speeds[i] = physics.qvel[dof]
        for row in range(6):
            reading.jacobian[row, i] = jacobian[row, dof]
        for j, other in enumerate(arm.dofs):
            reading.mass[i, j] = mass[dof, other]


@inner
def set_goal(arm: Arm, reading: ArmState, goals: Setpoint, action: Floats) -> None:
    """Set the goals from an action."""
    delta = np.empty(6)
    for i in range(6):
        delta[i] = min(max(action[i], -1.0), 1.0) * arm.action_scale[i]
    for i in range(3):
        goals.pos[i] = reading.pos[i] + delta[i]
    # Without a rotation the old goal stays, which is what holds the hand's orientation.
    if delta[3] ** 2 + delta[4] ** 2 + delta[5] ** 2 > 0:
        turned = _product(_rotation(delta[3], delta[4], delta[5]), reading.mat)
    elif delta[3] != 0 or delta[4] != 0 or delta[5] != 0:
        turned = reading.mat
    else:
        return
    for i in range(3):
        for j in range(3):
            goals.mat[i, j] = turned[i, j]


@inner
def _torques(arm: Arm, reading: ArmState, goals: Setpoint) -> Floats:
    """Joint torques as a column, without the compensation for gravity."""
    jacobian, n = reading.jacobian, len(arm.dofs)
    velocity = _product(jacobian, reading.speeds.reshape(n, 1))
    wanted = np.empty((6, 1))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        turn = 0.0
        for axis in range(3):
            turn += reading.mat[j, axis] * goals.mat[k, axis]
            turn -= reading.mat[k, axis] * goals.mat[j, axis]
        wanted[i, 0] = arm.kp[i] * (goals.pos[i] - reading.pos[i])
        wanted[i + 3, 0] = arm.kp[i + 3] * 0.5 * turn
    for i in range(6):
        wanted[i, 0] -= arm.kd[i] * velocity[i, 0]

    posture = np.empty((n, 1))
    for i in range(n):
        posture[i, 0] = arm.posture_kp * (arm.home[i] - reading.joints[i])
        posture[i, 0] -= 2 * math.sqrt(arm.posture_kp) * reading.speeds[i]

    # The pull toward the home posture, less the part of it that would move the hand.
    transposed = jacobian.T.copy()
    mobility = _product(jacobian, _solve(reading.mass, transposed))
    wrench = _solve(mobility, _product(jacobian, posture))
    for first in (0, 3):
        block = slice(first, first + 3)
        drive = _solve(mobility[block, block].copy(), wanted[block].copy())
        for i in range(3):
            wrench[first + i, 0] = drive[i, 0] - wrench[first + i, 0]
    return _product(transposed, wrench) + _product(reading.mass, posture)


@inner
def command(physics: MjViews, arm: Arm, reading: ArmState, goals: Setpoint, grip: float) -> None:
    """Set the controls for one substep."""
    torques = _torques(arm, reading, goals)
    for i, motor in enumerate(arm.motors):
        torque = torques[i, 0] + physics.bias[arm.dofs[i]]
        physics.ctrl[motor] = min(max(torque, arm.torque_range[i, 0]), arm.torque_range[i, 1])
    for i, motor in enumerate(arm.finger_motors):
        wanted = goals.fingers[i] + arm.finger_rate[i] * np.sign(grip)
        goals.fingers[i] = min(max(wanted, -1.0), 1.0)
        low, high = arm.finger_range[i, 0], arm.finger_range[i, 1]
        physics.ctrl[motor] = 0.5 * (high + low) + 0.5 * (high - low) * goals.fingers[i]
