"""One control step, with all its substeps, as one compiled function.

robosuite solves the contacts three times a substep, twice under the old controls, and each solve
starts from the one before. That only matters when the solver stops at its tolerance instead of
the optimum, as it does while things land or slide: one solve then leaves objects up to 1e-6 from
where robosuite has them. So one solve is used when it is exact, and robosuite's three otherwise.

The exception is while the fingers hold something. Solves can stay inexact for a whole carry, three
of them would double its cost, and contact with the hand's meshes blurs it by about as much anyway.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics import c_api, osc, sleeping
from rpent_nb.robots.mujoco_sim.physics.c_api import MjViews, assign, compiled, inner
from rpent_nb.robots.mujoco_sim.scene import Arm

_SOLVED_EXACTLY = 1e-11
_HELD_OPENING, _HELD_SPEED = 0.002, 0.01


@inner
def _solve(physics: MjViews) -> bool:
    """Solve for the accelerations, and say whether one Newton step hit the optimum exactly."""
    c_api.mj_actuation(physics.model, physics.data)
    c_api.mj_acceleration(physics.model, physics.data)
    c_api.mj_constraint(physics.model, physics.data)
    iterations, gradient = int(physics.solver_iterations[0]), float(physics.solver_gradient[0])
    return iterations == 0 or (iterations == 1 and gradient < _SOLVED_EXACTLY)


@inner
def _solve_thrice(physics: MjViews, old_ctrl: Floats, warm_start: Floats) -> bool:
    new_ctrl = physics.ctrl.copy()
    assign(physics.ctrl, old_ctrl)
    assign(physics.warm_start, warm_start)
    exact = _solve(physics)
    if not exact:
        c_api.mj_constraint(physics.model, physics.data)
    assign(physics.ctrl, new_ctrl)
    return _solve(physics) and exact


@inner
def _holding(physics: MjViews, arm: Arm, goals: osc.Setpoint) -> bool:
    """Whether the fingers are told to shut, and have stopped short of it."""
    opening = speed = 0.0
    for i in range(len(arm.finger_motors)):
        if goals.fingers[i] * arm.finger_rate[i] < abs(arm.finger_rate[i]):
            return False
        side = -1.0 if arm.finger_rate[i] > 0 else 1.0
        opening += side * physics.qpos[arm.finger_qpos[i]]
        speed += side * physics.qvel[arm.finger_dofs[i]]
    return opening > _HELD_OPENING and abs(speed) < _HELD_SPEED


def _make_step(sources: int) -> Callable[..., int]:
    # Numba's cache notices edits to this file and to closure variables, but not to the other
    # files whose code is compiled in. Hence their checksum, `sources`.
    @compiled
    def step(
        physics: MjViews,
        arm: Arm,
        reading: osc.ArmState,
        goals: osc.Setpoint,
        objects: sleeping.SleepingBodies,
        action: Floats,
        stale: bool,
    ) -> int:
        """Run one step. With `stale`, its first substep acts on `reading` as it stands."""
        exact, aside, last = False, False, arm.substeps - 1
        qpos, qvel = physics.qpos.copy(), physics.qvel.copy()
        for substep in range(arm.substeps):
            if aside and substep == last:  # The goal is judged on this substep's contacts.
                sleeping.end(objects)
                aside = False
            c_api.mj_step1(physics.model, physics.data)
            if substep > 0 or not stale:
                osc.sense(physics, arm, reading)
            if substep == 0:
                osc.set_goal(arm, reading, goals, action)
            old_ctrl, warm_start = physics.ctrl.copy(), physics.warm_start.copy()
            osc.command(physics, arm, reading, goals, action[6])

            if _holding(physics, arm, goals):
                exact = _solve(physics)
            elif not (exact and _solve(physics)):
                exact = _solve_thrice(physics, old_ctrl, warm_start)
            if aside and sleeping.disturbed(objects):
                sleeping.end(objects)
                aside = False
                c_api.mj_step1(physics.model, physics.data)
                exact = _solve_thrice(physics, old_ctrl, warm_start)

            if substep == last:
                c_api.mj_sensors(physics.model, physics.data)
            c_api.mj_check(physics.model, physics.data)
            c_api.mj_euler(physics.model, physics.data)
            if substep == 0 < last:
                aside = sleeping.begin(objects)
        sleeping.pin(objects, qpos, qvel)
        return sources

    return step


step = _make_step(
    zlib.crc32(
        b"".join(Path(str(module.__file__)).read_bytes() for module in (c_api, osc, sleeping))
    )
)
