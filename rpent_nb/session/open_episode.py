"""From options to a run directory and a session's first episode."""

import datetime
import functools
import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rpent_nb._util.versions import versions
from rpent_nb.config import preflight
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.events import EventBus
from rpent_nb.record.result import Result
from rpent_nb.record.writer import TASK_SUFFIX, RunWriter
from rpent_nb.session.saved_run import SavedRun


@dataclass(frozen=True)
class ResumePoint:
    """Where a reopened session begins: after the call `head`, on `branch` if it ends there."""

    saved: SavedRun
    head: int | None
    branch: str | None

    @classmethod
    def find(cls, saved: SavedRun, step: int, branch: str | None) -> Self:
        """The place after so many calls of a branch, or else of the current one."""
        end = saved.tree.head if branch is None else saved.tree.find(branch)
        head = last_id(saved.tree.path_to(end), step)
        return cls(saved, head, branch if head == end else None)


def default_name(task: Task) -> str:
    """The name of a run directory that nobody has named."""
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{task.suite}-t{task.index}"


def _claim_directory(options: Options, task: Task, place: ResumePoint | None) -> RunWriter:
    if options.output_dir:
        return RunWriter(options.output_dir)
    if place:
        return RunWriter.first_free(place.saved.output_dir.resolve())
    return RunWriter.first_free(Path("runs", default_name(task)).absolute())


def first_result(robot: Robot, task: Task, options: Options, directory: RunWriter) -> Result:
    """The result of an episode that has not begun."""
    return Result(
        robot=options.robot,
        robot_model=task.model,
        task_file=None if task.source is None else f"{task.suite}{TASK_SUFFIX}",
        suite=task.suite,
        task=task.index,
        seed=options.seed,
        instruction=task.instruction,
        options=options.recordable(),
        versions={"python": platform.python_version(), **versions(("rpent-nb", *robot.packages))},
        output_dir=directory.path,
    )


def open_episode(
    options: Options,
    place: ResumePoint | None,
    events: EventBus,
    load: Callable[[Robot, Task], SimThread] = SimThread,
) -> Episode:
    """Load the scene and begin an episode, or a copy of a saved one. A failure leaves nothing."""
    robot, task = find_task(options)
    preflight.check_requirements(options)
    tool_table(robot, options)
    directory = _claim_directory(options, task, place)
    result, stage = first_result(robot, task, options, directory), None

    def begin(stage: SimThread) -> Episode:
        episode = Episode(stage, directory, result, events)
        if place:
            episode.load_from(place.saved)
            episode.checkout(place.head, place.branch)
        return episode

    try:
        directory.write_task(result.task_file, task.source)
        directory.write_result(result)
        stage = load(robot, task)
        return stage.owner.call(functools.partial(begin, stage))
    except BaseException as error:
        if stage:
            stage.close()
        if isinstance(error, KeyboardInterrupt):
            directory.write_result(result.model_copy(update={"termination_reason": "stopped"}))
        else:
            directory.release()
        raise
