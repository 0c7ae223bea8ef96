"""Calls for the known task, which the stub robot and LIBERO both have, to make failures from."""

import rpent_nb as rp
from rpent_nb.testing import ToolCall
from tests.helpers import KNOWN_CALLS, planner

DRESSING = "salad_dressing_1"
APPROACH, PICK, CARRY, SOLVE = (KNOWN_CALLS[:count] for count in (2, 4, 5, 7))
CLOSE = ToolCall("set_gripper", {"gripper": 1, "steps": 15})
OPEN = ToolCall("set_gripper", {"gripper": -1, "steps": 20})
LOOK = ToolCall("view_env_state", {})


def move(x, y, z, **arguments):
    return ToolCall("move_to", {"xyz": [x, y, z], "max_steps": 200, **arguments})


def pick_at(x, y, z):
    return [move(x, y, 0.25, gripper=-1), move(x, y, z), CLOSE, move(x, y, 0.3)]


def play(session: rp.Session, *calls, status="success", **options):
    """Have a planner make some calls and finish, and return the diagnosis."""

    def body(toolkit):
        for one in calls:
            toolkit.dispatch(one.name, **one.arguments)
        toolkit.dispatch("finish", status=status)

    session.run(planner=planner(body), **options)
    return session.diagnose()
