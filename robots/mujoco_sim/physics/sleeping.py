"""Leave objects that lie still out of the middle substeps of a control step.

Most of a step's time goes into the contacts under things that nobody touches. Once such an object
has stopped, to rounding error, its contacts are replaced by a force that holds it up. It still
meets everything that moves, and the first touch brings all contacts back before they are needed.
"""

from typing import NamedTuple, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import assign, inner

Ints = NDArray[np.int32]

_STILL = 1e-12
"""Metres or radians a second. Objects at rest jitter at about a tenth of this."""
_FIXED, _JOINTED = -2, -1
_WATCH = 1 << 30
"""A collision bit that only pairs a resting geom with a moving one."""


class Masks(NamedTuple):
    """The collision masks of the geoms or of the bodies, and the object that each belongs to."""

    contype: Ints
    conaffinity: Ints
    saved: Ints
    owner: Ints


class SleepingBodies(NamedTuple):
    """The loose objects of a model: those on a free joint with no other joint."""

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
        """Find the loose objects, and take views of the arrays that resting changes."""
        roots = model.body_rootid[model.jnt_bodyid]
        loose = [
            joint
            for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
            if np.count_nonzero(roots == roots[joint]) == 1
        ]
        owner = np.where(model.body_weldid == 0, _FIXED, _JOINTED).astype(np.int32)
        for index, joint in enumerate(loose):
            owner[model.body_rootid == roots[joint]] = index

        def masks(contype: Ints, conaffinity: Ints, owners: Ints) -> Masks:
            return Masks(contype, conaffinity, np.zeros((2, len(owners)), np.int32), owners)

        return cls(
            first_qpos=model.jnt_qposadr[loose],
            first_dof=model.jnt_dofadr[loose],
            still=np.zeros(len(loose), np.bool_),
            geoms=masks(model.geom_contype, model.geom_conaffinity, owner[model.geom_bodyid]),
            bodies=masks(model.body_contype, model.body_conaffinity, owner),
            qpos=data.qpos,
            qvel=data.qvel,
            applied=data.qfrc_applied,
            saved_applied=np.zeros(model.nv),
            smooth_force=data.qfrc_smooth,
            constraint_force=data.qfrc_constraint,
        )


@inner
def _hide(masks: Masks, still: NDArray[np.bool_]) -> None:
    for i, owner in enumerate(masks.owner):
        masks.saved[0, i], masks.saved[1, i] = masks.contype[i], masks.conaffinity[i]
        if owner == _FIXED or not (masks.contype[i] or masks.conaffinity[i]):
            continue
        if owner >= 0 and still[owner]:
            masks.contype[i], masks.conaffinity[i] = 0, _WATCH
        else:
            masks.contype[i] |= _WATCH


@inner
def _show(masks: Masks) -> None:
    for i in range(len(masks.owner)):
        masks.contype[i], masks.conaffinity[i] = masks.saved[0, i], masks.saved[1, i]


@inner
def _is_still(resting: SleepingBodies, first: int) -> bool:
    fastest = 0.0
    for dof in range(first, first + 6):
        fastest = max(fastest, abs(resting.qvel[dof]))
    return fastest < _STILL


@inner
def begin(resting: SleepingBodies) -> bool:
    """After a full substep, set aside the objects that are still. Says whether there are any."""
    found = False
    assign(resting.saved_applied, resting.applied)
    for index, first in enumerate(resting.first_dof):
        still = _is_still(resting, first)
        if still:
            for dof in range(first, first + 6):
                resting.applied[dof] -= resting.smooth_force[dof]
                resting.qvel[dof] = 0
        resting.still[index], found = still, found or still
    if found:
        _hide(resting.geoms, resting.still)
        _hide(resting.bodies, resting.still)
    return found


@inner
def disturbed(resting: SleepingBodies) -> bool:
    """After a solve, whether anything pushes on an object that was set aside."""
    for index, first in enumerate(resting.first_dof):
        for dof in range(first, first + 6):
            if resting.still[index] and resting.constraint_force[dof] != 0:
                return True
    return False


@inner
def end(resting: SleepingBodies) -> None:
    """Undo `begin`."""
    _show(resting.geoms)
    _show(resting.bodies)
    assign(resting.applied, resting.saved_applied)


@inner
def pin(resting: SleepingBodies, qpos: Floats, qvel: Floats) -> None:
    """After a step, give the objects that stayed still the very state that they had before it.

    Otherwise they creep by rounding errors, and now and then MuJoCo loses a corner of a box that
    lies flat on another.
    """
    for index, first in enumerate(resting.first_dof):
        if resting.still[index] and _is_still(resting, first):
            start = resting.first_qpos[index]
            assign(resting.qpos[start : start + 7], qpos[start : start + 7])
            assign(resting.qvel[first : first + 6], qvel[first : first + 6])
