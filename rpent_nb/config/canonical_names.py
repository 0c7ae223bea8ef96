"""Give the names in options their canonical spelling, which is what runs use and record.

A name that stands for nothing is left as it is, so that whoever looks it up can report it.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.option_catalog import REGISTRIES, OptionSpec, plugin_name
from rpent_nb.config.spelling import find_name, name_key
from rpent_nb.errors import RPentError

# The makers' names for arms, by `name_key`.
_ARMS = {
    "franka": "Panda",
    "frankapanda": "Panda",
    "frankaemikapanda": "Panda",
    "kukaiiwa": "IIWA",
    "kinovagen3": "Kinova3",
}


def canonical_choice(spec: OptionSpec, value: Any) -> Any:
    """Return an option's value, respelled if it names a robot, a planner or one of its choices."""
    if not isinstance(value, str):
        return value
    if spec.name == "robot":
        return plugin_name("robot", value)
    if spec.name == "planner":
        return plugin_name("planner", value)
    return find_name(value, spec.choices) or value


def canonical_episode(robot_name: object, values: Mapping[str, Any]) -> dict[str, str]:
    """Return the robot's own spellings of the `suite` and `robot_model` among some options.

    Args:
        robot_name: The value of the `robot` option.
        values: The given options, by main name.
    """
    suite, arm = None if "bddl" in values else values.get("suite"), values.get("robot_model")
    found = {}
    if isinstance(robot_name, str) and (isinstance(suite, str) or isinstance(arm, str)):
        with contextlib.suppress(RPentError):
            robot = REGISTRIES["robot"].make(robot_name)
            if isinstance(arm, str):
                by_maker = find_name(_ARMS.get(name_key(arm), ""), robot.models)
                found["robot_model"] = find_name(arm, robot.models) or by_maker or arm
            if isinstance(suite, str):
                found["suite"] = robot.suite(suite.strip().lower())
    return found
