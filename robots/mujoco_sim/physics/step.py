"""One control step, with all its substeps, as one compiled function.

robosuite solves the contacts three times a substep, twice under the old controls, and each solve is
warm-started from the one before. That only matters when the solver stops at its tolerance instead
of the optimum, as it does while objects land or slide: a single solve then leaves them up to 1e-6
from where robosuite has them. So we solve once when that is exact, and three times otherwise.

While the fingers hold something, we always solve once. Solves can stay inexact for a whole carry,
three of them would double its cost, and contact with the gripper's meshes causes about as much
deviation anyway.

After a fatal error, the remaining calls into MuJoCo do nothing. The loop still runs to its end,
which wakes the sleeping objects, and the caller finds the error in its `ErrorTrap`.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics import c_api, osc, sleeping
from rpent_nb.robots.mujoco_sim.physics.c_api import MjViews, assign, compiled, inner
from rpent_nb.robots.mujoco_sim.scene import Arm

# A solve counts as exact if the solver's gradient is below this.
_EXACT_GRADIENT = 1e-11
# Closing fingers hold something if they are wider apart than this, and slower than this. The units
# are those of the finger joints.
_MIN_HOLDING_OPENING = 0.002
_MAX_HOLDING_SPEED = 0.01


@inner
def _solve(physics: MjViews) -> bool:
    """Solve for the accelerations. Return whether at most one Newton step hit the optimum."""
    c_api.mj_actuation(physics.model, physics.data, physics.trap)
    c_api.mj_acceleration(physics.model, physics.data, physics.trap)
    c_api.mj_constraint(physics.model, physics.data, physics.trap)
    iterations, gradient = int(physics.solver_iterations[0]), float(physics.solver_gradient[0])
    return iterations == 0 or (iterations == 1 and gradient < _EXACT_GRADIENT)


@inner
def _solve_thrice(physics: MjViews, old_ctrl: Floats, warm_start: Floats) -> bool:
    """Solve as robosuite does, twice under the old controls first. Return whether it was exact."""
    new_ctrl = physics.ctrl.copy()
    assign(physics.ctrl, old_ctrl)
    assign(physics.warm_start, warm_start)
    exact = _solve(physics)
    if not exact:
        c_api.mj_constraint(physics.model, physics.data, physics.trap)
    assign(physics.ctrl, new_ctrl)
    return _solve(physics) and exact


@inner
def _holding(physics: MjViews, arm: Arm, setpoint: osc.Setpoint) -> bool:
    """Return whether the fingers are commanded fully closed, but have stopped short of it."""
    opening = speed = 0.0
    for i in range(len(arm.finger_motors)):
        if setpoint.fingers[i] * arm.finger_rate[i] < abs(arm.finger_rate[i]):
            return False
        side = -1.0 if arm.finger_rate[i] > 0 else 1.0
        opening += side * physics.qpos[arm.finger_qpos[i]]
        speed += side * physics.qvel[arm.finger_dofs[i]]
    return opening > _MIN_HOLDING_OPENING and abs(speed) < _MAX_HOLDING_SPEED


@inner
def _has_fatal_warning(physics: MjViews) -> bool:
    """Return whether MuJoCo has diverged, or dropped the constraints, in this control step."""
    total = 0
    for count in physics.fatal_warnings:
        total += count
    return total > 0


def _make_step(source_checksum: int) -> Callable[..., int]:
    # Numba's cache notices edits to this file and to closure variables, but not to the other
    # files whose code is compiled in. So `step` closes over a checksum of those, and returns it.
    @compiled
    def step(
        physics: MjViews,
        arm: Arm,
        state: osc.ArmState,
        setpoint: osc.Setpoint,
        objects: sleeping.SleepingBodies,
        action: Floats,
        skip_first_sensing: bool,
    ) -> int:
        """Run one control step. With `skip_first_sensing`, it starts from `state` as it is."""
        exact, asleep, last = False, False, arm.substeps - 1
        qpos, qvel = physics.qpos.copy(), physics.qvel.copy()
        for substep in range(arm.substeps):
            if asleep and substep == last:  # The goal is judged on this substep's contacts.
                sleeping.end(objects)
                asleep = False
            c_api.mj_step1(physics.model, physics.data, physics.trap)
            if substep > 0 or not skip_first_sensing:
                osc.sense(physics, arm, state)
            if substep == 0:
                osc.set_goal(arm, state, setpoint, action)
            old_ctrl, warm_start = physics.ctrl.copy(), physics.warm_start.copy()
            osc.command(physics, arm, state, setpoint, action[6])

            if _holding(physics, arm, setpoint):
                exact = _solve(physics)
            elif not (exact and _solve(physics)):
                exact = _solve_thrice(physics, old_ctrl, warm_start)
            if asleep and sleeping.disturbed(objects):
                sleeping.end(objects)
                asleep = False
                c_api.mj_step1(physics.model, physics.data, physics.trap)
                exact = _solve_thrice(physics, old_ctrl, warm_start)

            if substep == last:
                c_api.mj_sensors(physics.model, physics.data, physics.trap)
            c_api.mj_check(physics.model, physics.data, physics.trap)
            if _has_fatal_warning(physics):  # Going on would be slow, and hide the cause.
                if asleep:
                    sleeping.end(objects)
                break
            c_api.mj_euler(physics.model, physics.data, physics.trap)
            if substep == 0 < last:
                asleep = sleeping.begin(objects)
        sleeping.pin(objects, qpos, qvel)
        return source_checksum

    return step


step = _make_step(
    zlib.crc32(
        b"".join(Path(str(module.__file__)).read_bytes() for module in (c_api, osc, sleeping))
    )
)
