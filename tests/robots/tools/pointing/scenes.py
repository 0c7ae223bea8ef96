"""Pixels of the two shared scenes with seed 0, and the ground truth that the tests compare with."""

import numpy as np

# In `agentview` of the `session` fixture, on LIBERO and on the stub.
DRESSING = [225, 216]
BASKET = [228, 410]
BASKET_WALL = [295, 410]
MILK = [325, 277]
SKY = [2, 450]  # On LIBERO it is a distant wall.

# In `agentview` of the `table` fixture.
TABLE = [450, 350]
ROBOT = [80, 255]
WALL = [60, 450]
BOWL = [285, 264]
PLATE = [360, 243]
BOTTLE = [245, 229]
CABINET_TOP = [220, 70]
CABINET_SIDE = [340, 60]
TOP_HANDLE = [265, 155]
TOP_HANDLE_WHEN_OPEN = [265, 277]
KNOB = [180, 354]

_SHIFT_M = 0.005
_TURN_RAD = 0.1


def joint(session, name):
    return float(session.sim.data.joint(name).qpos[0])


def position(session, name):
    return session.sim.data.body(f"{name}_main").xpos.copy()


def poses(session):
    """The position of each joint that is not the robot's."""
    model, data = session.sim.model, session.sim.data
    names = (model.joint(index).name for index in range(model.njnt))
    return {
        name: data.joint(name).qpos.copy()
        for name in names
        if not name.startswith(("robot", "gripper"))
    }


def disturbed(session, before):
    """The names of the joints that have moved since `poses` gave `before`."""

    def has_moved(old, new):
        if len(old) == 1:
            return abs(new - old)[0] > 5 * _SHIFT_M
        turn = 2 * np.arccos(min(abs(old[3:] @ new[3:]), 1))
        return np.linalg.norm((new - old)[:3]) > _SHIFT_M or turn > _TURN_RAD

    return {name for name, now in poses(session).items() if has_moved(before[name], now)}


def done(session, tool, **arguments):
    """Make a call that must work, and return its data."""
    data = session.call(tool, **arguments).data
    assert (data["ok"], data.get("problem")) == (True, None), data
    return data


def refused(session, tool, held=None, **arguments):
    """Make a call that must fail and move no object but the one `held`, and return its data."""
    before = poses(session)
    data = session.call(tool, **arguments).data
    assert data["ok"] is False, data
    moved = disturbed(session, before) - {f"{held}_joint0"}
    assert not moved, (moved, data)
    if held:
        assert (data["gripper"], data["opening"] > 0.002) == ("close", True), data
    return data
