"""Translate the ways in which RPent and PyRUA-Lean say something that has other options here."""

from collections.abc import Mapping
from typing import Any

from rpent_nb.config.option_catalog import OptionCatalog
from rpent_nb.config.spelling import find_name
from rpent_nb.errors import UsageError, short_repr, unknown_name_message


def translated(values: Mapping[str, Any], catalog: OptionCatalog) -> dict[str, Any]:
    """Return the given options with a task's name and `hi_res` as the options that they stand for.

    Args:
        values: The given options, by main name.
        catalog: The known options.

    Raises:
        UsageError: If the task is a name, and the robot is unknown, or the suite is no split or
            contradicts `split`.
    """
    rest = _with_named_task(values, catalog)
    if str(side := rest.pop("hi_res", 0)).strip() != "0":
        rest.setdefault("image_size", side)
    return rest


def _with_named_task(values: Mapping[str, Any], catalog: OptionCatalog) -> dict[str, Any]:
    """Turn `--suite SPLIT --task NAME`, for a robot that has splits, into a `split` and a `suite`.

    That is how PyRUA-Lean names a RoboCasa task. Other values are returned as they are.
    """
    rest, robot, task = dict(values), values.get("robot"), values.get("task")
    if not (isinstance(robot, str) and isinstance(task, str) and task.strip()[:1].isalpha()):
        return rest
    catalog.load("robot", robot)  # An unknown robot is named before its task is.
    splits = next((s.choices for s in catalog.robot_options(robot) if s.name == "split"), None)
    if not splits:
        return rest
    if "suite" in values:
        if not (split := find_name(str(values["suite"]), splits)):
            problem = unknown_name_message("split", values["suite"], splits)
            raise UsageError(f"With a task's name as --task, --suite is its split. {problem}")
        if not find_name(str(rest.setdefault("split", split)), [split]):
            raise UsageError(f"--suite {split} contradicts --split {short_repr(rest['split'])}.")
    rest["suite"] = rest.pop("task")
    return rest
