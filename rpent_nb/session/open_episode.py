"""Open an episode: check its options, choose a run directory, and reset the robot.

A new session, a reopened run, `Session.reset` and a sweep's worker all come through here.
"""

import contextlib
import datetime
import json
import platform
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rpent_nb._util.versions import versions
from rpent_nb.config import debug_log
from rpent_nb.config.options import Options
from rpent_nb.config.perturbations import PERTURBATIONS
from rpent_nb.config.preflight import check_requirements
from rpent_nb.config.types import function_name
from rpent_nb.env.instructions import choose_instruction
from rpent_nb.env.perturbation import IN_THE_SCENE
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.scene_inputs import WatchesInputs
from rpent_nb.env.sim_thread import SimThread, require_capability
from rpent_nb.env.stand_ins import uses_stand_ins
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.start import EpisodeStart
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import UsageError
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.events import EventBus
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.writer import TASK_SUFFIX, RunWriter
from rpent_nb.session.attachment import check_options
from rpent_nb.session.output_location import RUNS, copy_location
from rpent_nb.session.setup_function import set_up

LendSession = Callable[[Episode, RunWriter], contextlib.AbstractContextManager[Any]]
"""Gives a session for a set-up function: on a temporary episode, with the writer's directory."""


@dataclass(frozen=True)
class ResumePoint:
    """Where in a saved run a reopened session begins.

    Attributes:
        saved: The run.
        head: The id of the last call that is kept, or None for the episode's start.
        branch: The branch to continue, if one was named and it ends there.
    """

    saved: RunReader
    head: int | None
    branch: str | None

    @classmethod
    def find(cls, saved: RunReader, step: int, branch: str | None) -> Self:
        """Return the point after `step` calls of a branch, by default the current one.

        Raises:
            UsageError: If there is no such point, or the robot can't be restored to it.
        """
        require_capability(saved.result.storage.capabilities, "restorable", "reopen this run")
        end = saved.tree.head if branch is None else saved.tree.find(branch)
        head = last_id(saved.tree.path_to(end), step)
        return cls(saved, head, branch if head == end else None)


def default_name(task: Task, seed: int) -> str:
    """Return the name of a run directory that the user has not named."""
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{task.suite}-t{task.index}-s{seed}"


def apply_process_options(robot: Robot, options: Options) -> None:
    """Act on `verbose` and `cuda_device`. Call it before an episode opens, and before a run starts.

    Args:
        robot: The episode's robot.
        options: The episode's options, or the run's.
    """
    debug_log.set_verbose(options.verbose, options.secrets)
    if options.verbose:
        given = {k: v for k, v in options.recordable().items() if k in options.model_fields_set}
        debug_log.log.debug("Options: %s", json.dumps(given))
    gpu = options.cuda_device if options.env_cuda_device is None else options.env_cuda_device
    if gpu is not None:
        robot.choose_gpu(gpu)


def open_episode(
    robot: Robot,
    task: Task,
    options: Options,
    events: EventBus,
    lend_session: LendSession,
    *,
    resume: ResumePoint | None = None,
    beside: Path | None = None,
    borrow_scene: Callable[[], SimThread] | None = None,
    writer: RunWriter | None = None,
) -> Episode:
    """Begin an episode. If this fails, it leaves no directory and no scene of its own behind.

    Only a directory that the user named is made now. Any other waits until something happens.

    Args:
        robot: The robot.
        task: Its task.
        options: The episode's options.
        events: Where the episode announces changes.
        lend_session: Gives the session for `options.setup`.
        resume: Begin as a copy of a saved run, at this point. No set-up function is called then.
        beside: Use this directory, or else its first free numbered sibling. By default the
            options' `output_dir` is used, or else a new folder under `runs/`.
        borrow_scene: Gives a thread that has the task loaded, which stays the caller's to close.
            It is called once the directory is chosen. By default, the scene is loaded anew.
        writer: Record with this, in place of choosing a directory.

    Raises:
        UsageError: If the options can't be met, the directory is taken, or the set-up fails.
    """
    apply_process_options(robot, options)
    check_requirements(options)
    check_options(robot, options)
    tool_table(robot, options)
    wording = check_conditions(robot, task, options)
    writer = writer or _choose_directory(options, task, resume, beside)
    result = _first_result(robot, task, options).model_copy(update={"output_dir": writer.location})
    if resume:
        result = result.model_copy(update={"setup": resume.saved.result.setup})
    sim_thread = None

    def begin(sim_thread: SimThread, start: EpisodeStart) -> Episode:
        if resume:
            writer.copy_files(resume.saved.output_dir)
            start = start.as_saved(resume.saved)
        episode = Episode(sim_thread, writer, result, events, start)
        if resume:
            episode.load_from(resume.saved)
            episode.checkout(resume.head, resume.branch, opening=True)
        return episode

    try:
        writer.write_task(result.task_file, task.source)
        writer.write_result(result)
        sim_thread = loaded = borrow_scene() if borrow_scene else SimThread(robot, task)
        start = loaded.executor.call(lambda: EpisodeStart.reset(loaded, result.perturbation))
        own = start.info.instruction or task.instruction
        worded = {"instruction": wording or own, "reworded": wording not in (None, own)}
        result = result.model_copy(update=worded)
        if options.setup is not None and not resume:
            start = set_up(loaded, start, result, options, lambda on: lend_session(on, writer))
        return loaded.executor.call(lambda: begin(loaded, start))
    except BaseException as error:
        if sim_thread and not borrow_scene:
            sim_thread.close()
        if isinstance(error, KeyboardInterrupt):
            writer.write_result(result.model_copy(update={"termination_reason": "stopped"}))
        else:
            writer.release()
        raise


def check_conditions(robot: Robot, task: Task, options: Options) -> str | None:
    """Check that a task can be perturbed and worded as asked, without loading its scene.

    Returns:
        The wording that the options choose, or None for the task's own.

    Raises:
        UsageError: If the robot lacks a perturbation, or the task such a wording.
    """
    lacking = IN_THE_SCENE - robot.scene_perturbations
    if refused := [name for name, size in options.perturb.items() if size and name in lacking]:
        choices = ", ".join(name for name in PERTURBATIONS if name not in lacking)
        raise UsageError(
            f"The robot {options.robot} can't perturb {', '.join(refused)}. Choose from: {choices}."
        )
    if (size := options.perturb.get("pixel_noise", 0)) > 1:
        warnings.warn(
            f"pixel_noise={size:g} leaves little of the images, since 1 is their whole range. "
            f"For {size:g} of 255, give {size / 255:.2g}.",
            stacklevel=1,
        )
    return choose_instruction(robot, task, options)


def _choose_directory(
    options: Options, task: Task, resume: ResumePoint | None, beside: Path | None
) -> RunWriter:
    if beside:
        return RunWriter(beside, deferred=True)
    if options.output_dir:
        return RunWriter(options.output_dir)
    name = default_name(task, options.seed)
    path = copy_location(resume.saved.output_dir, name) if resume else Path(RUNS, name).absolute()
    return RunWriter(path, deferred=True)


def _first_result(robot: Robot, task: Task, options: Options) -> Result:
    return Result(
        robot=options.robot,
        robot_model=task.model,
        task_file=None if task.source is None else f"{task.suite}{TASK_SUFFIX}",
        suite=task.suite,
        task=task.index,
        seed=options.seed,
        scene_changes=list(robot.customizations(task)) if isinstance(robot, WatchesInputs) else [],
        stand_ins=uses_stand_ins(robot, task),
        instruction=task.instruction,
        perturb=options.perturb,
        setup=None if options.setup is None else function_name(options.setup),
        options=options.recordable(),
        versions={"python": platform.python_version(), **versions(("rpent-nb", *robot.packages))},
        output_dir=Path(),
    )
