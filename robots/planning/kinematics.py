"""Forward and inverse kinematics of a serial chain, compiled with numba.

The inverse kinematics predict the posture that an operational-space controller settles in, since
the tools command only the end effector's pose. One call ranks thousands of poses, on any simulator,
which rules out a general solver that works on a MuJoCo model.
"""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import Chain
from rpent_nb.robots.planning.jit import compiled, inner

_METRES_PER_RADIAN = 0.1  # The weight of an error of orientation, against one of position.
_DAMPING = 2e-3  # Added to the least-squares diagonal, to bound steps near a singularity.
_POSTURE_GAIN = 0.25  # The share of the way home that one iteration goes, in the null space.
_MAX_JOINT_STEP = 0.3  # In one iteration. Radians, or metres for a sliding joint.
_LIMIT_MARGIN = 0.04  # How far a joint stays from its limits, in the same units.
_CONVERGED_M = 0.0005  # Iteration ends at a smaller error.


@inner
def _multiply(first: Floats, second: Floats, out: Floats) -> None:
    """Write the product of two 4x4 matrices into `out`, without allocating."""
    for i in range(4):
        for j in range(4):
            total = 0.0
            for k in range(4):
                total += first[i, k] * second[k, j]
            out[i, j] = total


@inner
def _forward(chain: Chain, joints: Floats, frames: Floats) -> None:
    """Write each joint's pose and then the end effector's into `frames`, shape (n + 1, 4, 4)."""
    motion, before = np.zeros((4, 4)), np.zeros((4, 4))
    motion[3, 3] = 1.0
    for joint in range(len(joints)):
        axis, slides = chain.axes[joint], chain.slides[joint]
        angle = 0.0 if slides else joints[joint]
        sine, cosine = math.sin(angle), math.cos(angle)
        for i in range(3):  # Rodrigues' formula.
            j, k = (i + 1) % 3, (i + 2) % 3
            motion[i, i] = cosine + (1 - cosine) * axis[i] * axis[i]
            motion[i, j] = (1 - cosine) * axis[i] * axis[j] - sine * axis[k]
            motion[j, i] = (1 - cosine) * axis[i] * axis[j] + sine * axis[k]
            motion[i, 3] = axis[i] * joints[joint] if slides else 0.0
        _multiply(before if joint else chain.origins[0], motion, frames[joint])
        is_last = joint == len(joints) - 1
        _multiply(frames[joint], chain.origins[joint + 1], frames[-1] if is_last else before)


@inner
def _pose_error(goal: Floats, pose: Floats, error: Floats) -> float:
    """Write the translation and rotation vector to a goal into `error`. Return their size."""
    cosine = -0.5
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error[i], error[3 + i] = goal[i, 3] - pose[i, 3], 0.0
        for axis in range(3):
            error[3 + i] += 0.5 * (pose[j, axis] * goal[k, axis] - pose[k, axis] * goal[j, axis])
            cosine += 0.5 * pose[i, axis] * goal[i, axis]
    sine = math.sqrt(error[3] ** 2 + error[4] ** 2 + error[5] ** 2)
    angle = math.atan2(sine, cosine)
    for i in range(3, 6):
        error[i] *= angle / max(sine, 1e-12)
    return math.sqrt(error[0] ** 2 + error[1] ** 2 + error[2] ** 2) + _METRES_PER_RADIAN * angle


@inner
def _jacobian(chain: Chain, frames: Floats) -> Floats:
    """Return the end effector's linear and angular velocity for each joint, shape (6, n)."""
    jacobian, axis = np.zeros((6, len(chain.axes))), np.zeros(3)
    for joint in range(len(chain.axes)):
        for i in range(3):
            axis[i] = 0.0
            for j in range(3):
                axis[i] += frames[joint, i, j] * chain.axes[joint, j]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            if chain.slides[joint]:
                jacobian[i, joint] = axis[i]
            else:
                jacobian[i, joint] = axis[j] * (frames[-1, k, 3] - frames[joint, k, 3])
                jacobian[i, joint] -= axis[k] * (frames[-1, j, 3] - frames[joint, j, 3])
                jacobian[3 + i, joint] = axis[i]
    return jacobian


@inner
def _least_squares(
    chain: Chain, jacobian: Floats, error: Floats, pull: Floats, free: Floats
) -> Floats:
    """Return the joint step that removes an error and is nearest to `pull`, with damping.

    `free` is 1 for a joint that may move, and 0 for one that is held at a limit.
    """
    count = len(pull)
    step = np.zeros(count)
    weighted = np.zeros((count, 6))  # The mobility matrix times the Jacobian's transpose.
    system = np.zeros((6, 7))  # Six equations, with their right-hand side in the last column.
    for joint in range(count):
        step[joint] = pull[joint] * free[joint]
        for other in range(count):
            mobility = chain.mobility[joint, other] * free[joint] * free[other]
            for row in range(6):
                weighted[joint, row] += mobility * jacobian[row, other]
    for row in range(6):
        system[row, row], system[row, 6] = _DAMPING, error[row]
        for joint in range(count):
            system[row, 6] -= jacobian[row, joint] * step[joint]
            for col in range(6):
                system[row, col] += jacobian[row, joint] * weighted[joint, col]
    for pivot in range(6):  # The matrix is positive definite, so elimination needs no pivoting.
        for row in range(6):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for col in range(pivot, 7):
                    system[row, col] -= factor * system[pivot, col]
    for joint in range(count):
        for row in range(6):
            step[joint] += weighted[joint, row] * system[row, 6] / system[row, row]
    return step


@inner
def _improve(chain: Chain, joints: Floats, frames: Floats, error: Floats, gain: float) -> None:
    """Move the joints one step toward a pose, with a pull of `gain` toward the home posture."""
    count, jacobian = len(joints), _jacobian(chain, frames)
    pull, free = np.zeros(count), np.ones(count)
    for joint in range(count):
        pull[joint] = gain * (chain.home[joint] - joints[joint])
    step = _least_squares(chain, jacobian, error, pull, free)
    is_held = False
    for joint in range(count):
        side = 1 if step[joint] > 0 else 0
        if abs(chain.limits[joint, side] - joints[joint]) < _LIMIT_MARGIN + 1e-9:
            free[joint], is_held = 0.0, True
    if is_held:
        step = _least_squares(chain, jacobian, error, pull, free)
    largest = _MAX_JOINT_STEP
    for joint in range(count):
        largest = max(largest, abs(step[joint]))
    for joint in range(count):
        low, high = chain.limits[joint, 0] + _LIMIT_MARGIN, chain.limits[joint, 1] - _LIMIT_MARGIN
        joints[joint] = min(max(joints[joint] + step[joint] * _MAX_JOINT_STEP / largest, low), high)


@compiled
def forward(chain: Chain, joints: Floats) -> Floats:
    """Return the pose of each joint and then of the end effector, shape (n + 1, 4, 4)."""
    frames = np.zeros((len(joints) + 1, 4, 4))
    _forward(chain, joints, frames)
    return frames


@compiled
def track(
    chain: Chain, start: Floats, poses: Floats, iterations: int
) -> tuple[Floats, Floats, Floats]:
    """Follow end-effector poses in order, within the joint limits.

    Args:
        chain: The arm, of n joints.
        start: The joint positions to begin from. Shape (n,).
        poses: Shape (m, 4, 4).
        iterations: The most iterations for each pose.

    Returns:
        For each pose: the joint positions, shape (m, n); the pose of each joint and then of the end
        effector, shape (m, n + 1, 4, 4); and the error that is left, in metres, shape (m,).
    """
    joints, error = start.copy(), np.zeros(6)
    postures = np.zeros((len(poses), len(start)))
    frames = np.zeros((len(poses), len(start) + 1, 4, 4))
    errors = np.zeros(len(poses))
    for index in range(len(poses)):
        for iteration in range(iterations + 1):
            _forward(chain, joints, frames[index])
            errors[index] = _pose_error(poses[index], frames[index, -1], error)
            pulls_home = iteration < iterations // 2
            if iteration == iterations or (errors[index] < _CONVERGED_M and not pulls_home):
                break
            _improve(chain, joints, frames[index], error, _POSTURE_GAIN if pulls_home else 0.0)
        for joint in range(len(joints)):
            postures[index, joint] = joints[joint]
    return postures, frames, errors
