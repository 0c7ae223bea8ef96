"""From options to a task, a run directory and the episode's first result."""

import datetime
import functools
import importlib.metadata
import platform
from pathlib import Path

from rpent_nb import registry
from rpent_nb.errors import UsageError
from rpent_nb.options import Options
from rpent_nb.result import Result
from rpent_nb.robot import Robot, Task
from rpent_nb.run_directory import RunDirectory


def find_task(options: Options) -> tuple[Robot, Task]:
    """The robot and task that options name. Quick."""
    robot = registry.robots.make(options.robot)
    if options.suite is None:
        raise UsageError(f"No suite was given. Choose from: {', '.join(robot.suites())}.")
    return robot, robot.task(options.suite, options.task, options.seed)


def default_name(options: Options) -> str:
    """The name of a run directory that nobody has named."""
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{options.suite}-t{options.task}"


def claim_directory(options: Options) -> RunDirectory:
    """The directory that options name, or else a new one under `runs/`."""
    if options.output_dir:
        return RunDirectory(options.output_dir)
    return RunDirectory.first_free(Path("runs", default_name(options)).absolute())


@functools.cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    """The installed version of each distribution."""
    return {name: importlib.metadata.version(name) for name in packages}


def first_result(robot: Robot, task: Task, options: Options, directory: RunDirectory) -> Result:
    """The result of an episode that has not begun."""
    return Result(
        robot=options.robot,
        suite=task.suite,
        task=task.index,
        seed=options.seed,
        instruction=task.instruction,
        options=options.recordable(),
        versions={"python": platform.python_version(), **versions(("rpent-nb", *robot.packages))},
        output_dir=directory.path,
    )
