"""Choose the episodes that can share a LeRobot dataset, and put their parts together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rpent_nb.config.options import Options
from rpent_nb.env.instructions import choose_instruction
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import UsageError
from rpent_nb.export.training_set import ExportSettings, count_of
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.training_sets.jobs import ExportedPart, ExportJob, UnusableError
from rpent_nb.training_sets.lerobot.episode_job import EpisodeJob
from rpent_nb.training_sets.lerobot.segments import vla_segments
from rpent_nb.training_sets.lerobot.writer import write_dataset
from rpent_nb.training_sets.selection import Selection
from rpent_nb.training_sets.source_episode import (
    SourceEpisode,
    needs_this_process,
    scene_changes_here,
)

_MIXED_ADVICE = "One dataset holds one robot: export them apart, as with --config."


def plan_jobs(episodes: Sequence[SourceEpisode], selection: Selection) -> list[ExportJob]:
    """Return a job for each episode that goes into the dataset. It loads no scene.

    Raises:
        UsageError: If the episodes have different robots, or one has no wording in `instructions`.
    """
    settings = selection.settings
    jobs: list[ExportJob] = []
    names_by_robot: dict[str, str] = {}
    wordings: dict[tuple[str, int, str], str] = {}
    for episode, saved, result in selection.chosen(episodes):
        stays_here, segments = None, []
        with selection.reading(episode.name):
            _require_usable(saved, result)
            if settings.vla_only:
                trace = saved.branches[episode.branch].trace
                if not (segments := vla_segments(trace, result.steps_to_success)):
                    raise UnusableError("no VLA drove in it")
            stays_here = needs_this_process(saved)
        if stays_here is None:
            continue
        names_by_robot.setdefault(_describe_robot(result), episode.name)
        if len(names_by_robot) > 1:
            kinds = ", but ".join(f"{name} has {robot}" for robot, name in names_by_robot.items())
            raise UsageError(f"Can't mix robots: {kinds}. {_MIXED_ADVICE}")
        key = (result.suite, result.task, result.instruction)
        if key not in wordings:
            wordings[key] = _instruction(result, settings)
        whole = EpisodeJob(
            name=episode.name,
            scene=(result.robot, result.suite, result.task),
            size=result.steps,
            stays_here=stays_here,
            episode=episode,
            instruction=wordings[key],
            image_size=settings.size,
            quality=settings.quality,
        )
        jobs += [
            replace(whole, steps=steps, size=len(steps), instruction=prompt)
            for steps, prompt in segments
        ] or [whole]
    return jobs


def assemble(parts: Sequence[ExportedPart], root: Path, selection: Selection) -> str:
    """Write the dataset in the new folder `root`, and return what it holds, in words.

    Raises:
        UsageError: If the episodes' features differ.
    """
    first = parts[0].facts
    for facts in (part.facts for part in parts):
        for name, value in facts["layout"].items():
            if value != first["layout"][name]:
                one, other = first["origin"]["source"], facts["origin"]["source"]
                raise UsageError(
                    f"Can't mix robots: {one} and {other} differ in their "
                    f"{name.replace('_', ' ')}. {_MIXED_ADVICE}"
                )
    write_dataset(parts, root, selection)
    frames = sum(part.facts["origin"]["frames"] for part in parts)
    return f"{count_of(len(parts), 'episode')} ({count_of(frames, 'frame')})"


def _require_usable(saved: RunReader, result: Result) -> None:
    if not result.steps:
        raise UnusableError("the robot took no step")
    if "redrawable" not in result.storage.capabilities:
        raise UnusableError("its robot keeps images only from the end of each call")
    if not result.storage.cameras:
        raise UnusableError("its robot has no camera")
    if sorted(result.scene_changes) != sorted(scene_changes_here(saved)):
        raise UnusableError("code had changed its scene in another way than in this process")


def _describe_robot(result: Result) -> str:
    storage = result.storage
    model = f" ({result.robot_model})" if result.robot_model else ""
    return (
        f"{result.robot}{model} with {storage.action_size} numbers in an action at "
        f"{storage.steps_per_second} Hz and the cameras {' and '.join(storage.cameras)}"
    )


def _instruction(result: Result, settings: ExportSettings) -> str:
    """Return an episode's wording in the dataset."""
    if settings.instructions is None:
        return result.instruction
    plain = {name: value for name, value in result.episode_options.items() if name != "instruction"}
    robot, task = find_task(Options.build(**plain))
    chosen = choose_instruction(robot, task, Options.build(instructions=settings.instructions))
    return chosen or (task.instruction if result.reworded else result.instruction)
