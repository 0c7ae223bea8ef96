"""Find the robot and task that options name: a task of a suite, or a custom task file."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.spelling import find_name
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Robot, Task
from rpent_nb.errors import (
    RPentError,
    UsageError,
    choices_message,
    short_repr,
    unknown_name_message,
)

MAX_TASK_BYTES = 100_000

_CUSTOM_SUITE_PREFIX = "bddl_"
_MAX_WORDS_IN_A_NAME = 6  # As in "LIBERO Object Not Matched Two Episodes".
_MAX_STEM_CHARS = 48  # How much of a task file's name goes into its suite's name.


def find_task(options: Options) -> tuple[Robot, Task]:
    """Return the robot and task that the options name, without loading the scene.

    Raises:
        UsageError: If the robot, robot model, suite or task is unknown, or a task file is invalid.
    """
    robot = robot_registry.make(options.robot)
    model = _robot_model(robot, options)
    episode_options = _episode_options(robot, options)
    if options.bddl:
        task = _custom_task(robot, options.bddl, options)
    elif options.suite is None:
        raise UsageError(f"No suite was given. {choices_message(robot.suites())}")
    else:
        task = robot.task(find_suite(robot, options.suite), options.task, options.seed)
    return robot, dataclasses.replace(task, model=model, episode_options=episode_options)


def find_suite(robot: Robot, name: str) -> str:
    """Return a suite's canonical name, as `Robot.suite` does.

    Raises:
        UsageError: If the robot has no such suite. The message names another robot that has it.
    """
    try:
        return robot.suite(name)
    except UsageError:
        for other in robot_registry.names:
            suite = None
            with contextlib.suppress(RPentError):
                suite = robot_registry.make(other).suite(name)
            if suite:
                raise UsageError(
                    f"No suite {short_repr(name)} for this robot. "
                    f"For {suite}, give --robot {other}."
                ) from None
        raise


def find_suites(robot: Robot, text: str) -> list[str]:
    """Return the canonical names of the suites and groups of suites in a text.

    Spaces may lie between names or inside them: `LIBERO Goal libero_10` names two suites.

    Raises:
        UsageError: If the robot has no such suite.
    """

    def lookup(name: str) -> list[str]:
        if group := find_name(name, robot.groups):
            return [robot.suite(suite) for suite in robot.groups[group]]
        return [robot.suite(name)]

    words = text.split()
    with contextlib.suppress(UsageError):
        return [suite for word in words for suite in lookup(word)]
    suites: list[str] = []
    while words:
        for count in range(min(len(words), _MAX_WORDS_IN_A_NAME), 0, -1):  # The longest name wins.
            with contextlib.suppress(UsageError):
                suites += lookup(" ".join(words[:count]))
                break
        else:
            count = len(words)
            suites.append(find_suite(robot, " ".join(words)))
        words = words[count:]
    return suites


def canonical_suite(name: str) -> str:
    """Return a suite's canonical name, whichever robot has it. An unknown name is unchanged."""
    for robot in robot_registry.names:
        with contextlib.suppress(RPentError):
            return robot_registry.make(robot).suite(name)
    return name


def custom_suite_name(path: Path) -> str:
    """Return the suite name for a custom task file. Results, plans and notes are filed under it."""
    words = re.findall(r"[a-z0-9]+", path.stem.lower().removeprefix(_CUSTOM_SUITE_PREFIX))
    return _CUSTOM_SUITE_PREFIX + ("_".join(words)[:_MAX_STEM_CHARS].rstrip("_") or "task")


def _custom_task(robot: Robot, path: Path, options: Options) -> Task:
    suite, name = custom_suite_name(path), files.relative_to_cwd(path)
    if options.suite is not None and not find_name(options.suite, [suite]):
        raise UsageError(f"Give --suite or --bddl, not both. {name} is a suite of its own.")
    if options.task:
        raise UsageError(f"No task {options.task} in {name}: a task file has only task 0.")
    text = files.read_text(path, MAX_TASK_BYTES, name)
    try:
        return dataclasses.replace(robot.read_task(suite, text), source=text)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _episode_options(robot: Robot, options: Options) -> dict[str, Any]:
    """Return the values of the robot's own episode options, and refuse another robot's options."""
    CATALOG.declare("robot", options.robot, robot)
    declared = {spec.name: spec.info for spec in CATALOG.options_of("robot", options.robot)}
    for name in options.model_extra or ():
        if name not in declared and CATALOG[name].info.scope != "planner":
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"{flag} is an option of another robot, not of {options.robot}.")
    return {
        name: getattr(options, name) for name, info in declared.items() if info.scope == "episode"
    }


def _robot_model(robot: Robot, options: Options) -> str | None:
    models, wanted = {model.lower(): model for model in robot.models}, options.robot_model
    if wanted is not None and wanted not in models:
        problem = unknown_name_message("robot model", wanted, robot.models)
        raise UsageError(f"For --robot {options.robot}: {problem}")
    return models[wanted] if wanted else next(iter(robot.models), None)
