"""Put motionless objects to sleep during the middle substeps of a control step.

Most of a step's time goes into the contacts under objects that nothing touches. Once such an object
has stopped, to within rounding error, its contacts are replaced by a force that holds it up. It
still collides with everything that moves, and the first touch wakes all objects before their
contacts are needed.
"""

from typing import NamedTuple, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import assign, inner

Ints = NDArray[np.int32]

_SLEEP_SPEED = 1e-12
"""A slower object may sleep, in m/s or rad/s. Objects at rest jitter at about a tenth of this."""
# The values of `Masks.object_index` for what is no loose object.
_FIXED = -2  # Welded to the world.
_JOINTED = -1  # Part of the robot, or of another articulated body.
_WAKE_BIT = 1 << 30
"""A collision bit that only pairs a sleeping geom with a moving one."""


class Masks(NamedTuple):
    """The collision masks of all geoms, or of all bodies.

    Attributes:
        contype: A view of the model's `contype` array.
        conaffinity: A view of its `conaffinity` array.
        saved: Both arrays as they were before `begin`. Shape (2, count).
        object_index: The loose object that each belongs to, or else `_FIXED` or `_JOINTED`.
    """

    contype: Ints
    conaffinity: Ints
    saved: Ints
    object_index: Ints


class SleepingBodies(NamedTuple):
    """The loose objects of a model, which may sleep: those with a free joint and no other joint.

    Attributes:
        first_qpos: The address of each object's free joint in `qpos`.
        first_dof: Its address in `qvel`.
        still: Whether each object was put to sleep in the latest control step.
        geoms: The collision masks of the geoms.
        bodies: The collision masks of the bodies.
        qpos: A view of `data.qpos`.
        qvel: A view of `data.qvel`.
        applied: A view of `data.qfrc_applied`, which holds sleeping objects up.
        saved_applied: `applied` as it was before `begin`.
        smooth_force: A view of `data.qfrc_smooth`.
        constraint_force: A view of `data.qfrc_constraint`.
    """

    first_qpos: Ints
    first_dof: Ints
    still: NDArray[np.bool_]
    geoms: Masks
    bodies: Masks
    qpos: Floats
    qvel: Floats
    applied: Floats
    saved_applied: Floats
    smooth_force: Floats
    constraint_force: Floats

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData) -> Self:
        """Find the loose objects, and make views of the arrays that sleeping changes."""
        roots = model.body_rootid[model.jnt_bodyid]
        loose = [
            joint
            for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
            if np.count_nonzero(roots == roots[joint]) == 1
        ]
        object_index = np.where(model.body_weldid == 0, _FIXED, _JOINTED).astype(np.int32)
        for index, joint in enumerate(loose):
            object_index[model.body_rootid == roots[joint]] = index

        def masks(contype: Ints, conaffinity: Ints, indices: Ints) -> Masks:
            return Masks(contype, conaffinity, np.zeros((2, len(indices)), np.int32), indices)

        return cls(
            first_qpos=model.jnt_qposadr[loose],
            first_dof=model.jnt_dofadr[loose],
            still=np.zeros(len(loose), np.bool_),
            geoms=masks(
                model.geom_contype, model.geom_conaffinity, object_index[model.geom_bodyid]
            ),
            bodies=masks(model.body_contype, model.body_conaffinity, object_index),
            qpos=data.qpos,
            qvel=data.qvel,
            applied=data.qfrc_applied,
            saved_applied=np.zeros(model.nv),
            smooth_force=data.qfrc_smooth,
            constraint_force=data.qfrc_constraint,
        )


@inner
def _disable_contacts(masks: Masks, still: NDArray[np.bool_]) -> None:
    for i, object_index in enumerate(masks.object_index):
        masks.saved[0, i], masks.saved[1, i] = masks.contype[i], masks.conaffinity[i]
        if object_index == _FIXED or not (masks.contype[i] or masks.conaffinity[i]):
            continue
        if object_index >= 0 and still[object_index]:
            masks.contype[i], masks.conaffinity[i] = 0, _WAKE_BIT
        else:
            masks.contype[i] |= _WAKE_BIT


@inner
def _restore_contacts(masks: Masks) -> None:
    for i in range(len(masks.object_index)):
        masks.contype[i], masks.conaffinity[i] = masks.saved[0, i], masks.saved[1, i]


@inner
def _is_still(objects: SleepingBodies, first_dof: int) -> bool:
    fastest = 0.0
    for dof in range(first_dof, first_dof + 6):
        fastest = max(fastest, abs(objects.qvel[dof]))
    return fastest < _SLEEP_SPEED


@inner
def begin(objects: SleepingBodies) -> bool:
    """Put the still objects to sleep, and return whether there are any. Call after a substep."""
    found = False
    assign(objects.saved_applied, objects.applied)
    for index, first_dof in enumerate(objects.first_dof):
        still = _is_still(objects, first_dof)
        if still:
            for dof in range(first_dof, first_dof + 6):
                objects.applied[dof] -= objects.smooth_force[dof]
                objects.qvel[dof] = 0
        objects.still[index], found = still, found or still
    if found:
        _disable_contacts(objects.geoms, objects.still)
        _disable_contacts(objects.bodies, objects.still)
    return found


@inner
def disturbed(objects: SleepingBodies) -> bool:
    """Return whether anything pushes on a sleeping object. Call it after a solve."""
    for index, first_dof in enumerate(objects.first_dof):
        for dof in range(first_dof, first_dof + 6):
            if objects.still[index] and objects.constraint_force[dof] != 0:
                return True
    return False


@inner
def end(objects: SleepingBodies) -> None:
    """Wake all objects: restore the collision masks and applied forces that `begin` changed."""
    _restore_contacts(objects.geoms)
    _restore_contacts(objects.bodies)
    assign(objects.applied, objects.saved_applied)


@inner
def pin(objects: SleepingBodies, qpos: Floats, qvel: Floats) -> None:
    """Give the objects that stayed still the exact `qpos` and `qvel` that they had before a step.

    Otherwise they creep by rounding errors, and now and then MuJoCo loses a corner contact of a box
    that lies flat on another.
    """
    for index, first_dof in enumerate(objects.first_dof):
        if objects.still[index] and _is_still(objects, first_dof):
            start = objects.first_qpos[index]
            assign(objects.qpos[start : start + 7], qpos[start : start + 7])
            assign(objects.qvel[first_dof : first_dof + 6], qvel[first_dof : first_dof + 6])
