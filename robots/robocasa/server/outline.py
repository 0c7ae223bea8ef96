"""Describe a RoboCasa environment by the names in its model: its robot, objects and goal."""

from __future__ import annotations

import collections
import inspect
import re
from typing import Any

import numpy as np

_COUNTER_HEIGHT_M = 0.92  # Of a kitchen without a counter.
# For PickPlace...To<place>, the task's attribute that holds the fixture.
_DESTINATIONS = {
    "Blender": "blender",
    "Cabinet": "cab",
    "Counter": "counter",
    "Drawer": "drawer",
    "Sink": "sink",
    "StandMixer": "stand_mixer",
    "ToasterOven": "toaster_oven",
}
# These tasks end with the object on a plate or in a pan, and not on the fixture.
_ONTO_CONTAINER = re.compile(
    r"(Sink|Microwave|Stove|Toaster|ToasterOven)ToCounter|CounterTo(Microwave|Stove)"
)


def outline(env: Any) -> dict[str, Any]:
    """Return the fields of `KitchenOutline`, for an environment that has just been reset."""
    robot = env.robots[0]
    gripper, controller = robot.gripper["right"], robot.part_controllers["right"]
    meta = env.get_ep_meta()
    names = _object_names(meta)
    counters = [item for item in env.fixtures.values() if type(item).__name__ == "Counter"]
    tops = [float(counter.pos[2] + counter.size[2] / 2) for counter in counters]
    return {
        "instruction": meta["lang"],
        "check_source": inspect.getsource(type(env)._check_success),
        "layout": int(meta["layout_id"]),
        "style": int(meta["style_id"]),
        "counter_height": float(np.median(tops or [_COUNTER_HEIGHT_M])),
        "site": gripper.important_sites["grip_site"],
        "hand": robot.robot_model.eef_name["right"],
        "pads": [gripper.important_geoms[f"{side}_fingerpad"][0] for side in ("left", "right")],
        "motors": list(robot.robot_model.arm_actuators),
        "fingers": list(gripper.actuators),
        "home": np.array(controller.initial_joint).tolist(),
        "objects": {names.get(name, name): item.root_body for name, item in env.objects.items()},
        "fixtures": {name: fixture.root_body for name, fixture in env.fixtures.items()},
        "goal": _goal(env, names),
    }


def _object_names(meta: dict[str, Any]) -> dict[str, str]:
    """Return names such as "apple_1" for the objects, which RoboCasa calls "obj" and the like."""
    counts: collections.Counter[str] = collections.Counter()
    names = {}
    for config in meta["object_cfgs"]:
        category = config.get("info", {}).get("cat", config["name"])
        counts[category] += 1
        names[config["name"]] = f"{category}_{counts[category]}"
    return names


def _goal(env: Any, names: dict[str, str]) -> dict[str, Any] | None:
    """Return the fields of `KitchenGoal` for a drawer, door or pick-and-place task, or None."""
    if ".atomic." not in type(env).__module__:  # A composite task may inherit from one of these.
        return None
    family = {kind.__name__ for kind in type(env).__mro__}
    if family & {"ManipulateDrawer", "ManipulateDoor"}:
        fixture = env.drawer if "ManipulateDrawer" in family else env.fxtr
        is_drawer = "ManipulateDrawer" in family
        return {
            "kind": "open" if env.behavior == "open" else "shut",
            "fixture": fixture.name,
            "joints": [f"{fixture.name}_slidejoint"] if is_drawer else fixture.door_joint_names,
            # A drawer counts as fully open at this share of its depth.
            "travel": 0.55 * float(fixture.size[1]) if is_drawer else None,
        }
    task = type(env).__name__
    if "PickPlace" not in family or "obj" not in names:
        return None
    goal = {"kind": "place", "item": names["obj"]}
    container = names.get("container") or names.get("plate")
    if container and _ONTO_CONTAINER.search(task):
        return goal | {"container": container}
    fixture = getattr(env, _DESTINATIONS.get(task.rpartition("To")[2], ""), None)
    if fixture is None:
        return goal
    if type(fixture).__name__ == "Counter":  # Things go on top of it, and its inside is a point.
        return goal | {"fixture": fixture.name}
    regions = [np.array(box).tolist() for box in fixture.get_int_sites(relative=False).values()]
    return goal | {"fixture": fixture.name, "regions": regions}
