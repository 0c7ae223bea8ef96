"""Check a folder of results against RPent's Target50 set of RoboCasa episodes, and score it."""

import collections
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.env.registry import robot_registry
from rpent_nb.run_list.metrics import EpisodeMetrics, read_metrics
from rpent_nb.session.saved_run import SavedRun

_ROBOT = "robocasa"
_LAST_SEEDS = {"atomic": 10, "composite_seen": 5, "composite_unseen": 5}  # Each begins with 1.
_CUT_SHORT = ("error", "killed", "stopped", "closed")  # To reach a limit is an ordinary failure.
_REFERENCE_OPTIONS = ("planner", "model", "reasoning_effort", "max_turns")
_RATE_DECIMALS = 6


class Target50Split(BaseModel, frozen=True):
    """A group of tasks, each of which is to be run once with each seed."""

    tasks: Annotated[set[str], Field(min_length=1)]
    seeds: Annotated[set[int], Field(min_length=1)]
    timeout_seconds: float | None = None


class Target50Manifest(BaseModel, frozen=True):
    """The episodes that make a score, in the fields of RPent's manifest. Others are ignored."""

    protocol_id: str = "target50"
    environment_split: str = "target"
    splits: Annotated[dict[str, Target50Split], Field(min_length=1)]
    planner_reference: dict[str, Any] = {}

    @classmethod
    def standard(cls) -> Self:
        """Return the 340 episodes of the 50 tasks, for any planner and time limit."""
        groups = robot_registry.make(_ROBOT).groups
        splits = {
            name: Target50Split(tasks=set(groups[f"target50_{name}"]), seeds={*range(1, last + 1)})
            for name, last in _LAST_SEEDS.items()
        }
        return cls(splits=splits)


def score(folder: Path, manifest: Target50Manifest) -> tuple[dict[str, Any], list[str]]:
    """Return a folder's success rates, under RPent's keys, and a line for each problem.

    An episode with a problem counts as unsolved, so the denominators are always the manifest's.

    Raises:
        UsageError: If the folder is missing, or holds no run.
    """
    (episodes,) = read_metrics([folder]).values()
    problems = [f"{_place(e)}: damaged. {e.notes[0]}" for e in episodes if e.status == "damaged"]
    found = collections.defaultdict(list)
    for episode in episodes:
        if episode.status not in ("damaged", "not_run"):
            found[episode.backend, episode.task.casefold(), episode.seed].append(episode)
    if len(systems := sorted({e.system for some in found.values() for e in some})) > 1:
        problems.append(f"The results are of several systems: {', '.join(systems)}.")
    splits, task_rates, missing = {}, [], []
    for name, split in manifest.splits.items():
        verdicts: list[bool] = []
        for task in sorted(split.tasks):
            key, absent, first = (
                f"{manifest.environment_split}:{task}".casefold(),
                [],
                len(verdicts),
            )
            for seed in sorted(split.seeds):
                if not (runs := found.pop((_ROBOT, key, seed), [])):
                    absent.append(str(seed))
                elif faults := list(_faults(runs, manifest, split)):
                    problems.append(f"{', '.join(map(_place, runs))}: {'; '.join(faults)}.")
                else:
                    verdicts.append(bool(runs[0].environment_success))
            if absent:
                missing.append(f"{name}/{task}: no result for seed {', '.join(absent)}.")
            task_rates.append(sum(verdicts[first:]) / len(split.seeds))
        expected = len(split.tasks) * len(split.seeds)
        splits[name] = {
            "successes": sum(verdicts),
            "valid_cells": len(verdicts),
            "expected_cells": expected,
            "success_rate": round(sum(verdicts) / expected, _RATE_DECIMALS),
        }
    for episode in (episode for some in found.values() for episode in some):
        problems.append(f"{_place(episode)}: {episode.task} seed {episode.seed} is not in the set.")
    summary = {
        "protocol_id": manifest.protocol_id,
        **{n: sum(s[n] for s in splits.values()) for n in ("valid_cells", "expected_cells")},
        "splits": splits,
        "overall": {
            "metric": "task_weighted_success_rate",
            "tasks": len(task_rates),
            "success_rate": round(fmean(task_rates), _RATE_DECIMALS),
        },
    }
    return summary, problems + missing


def _faults(
    runs: list[EpisodeMetrics], manifest: Target50Manifest, split: Target50Split
) -> Iterator[str]:
    """Yield each reason why the runs of one task and seed give no verdict that counts."""
    if len(runs) > 1:
        yield "the same episode, run more than once"
        return
    (run,) = runs
    if run.environment_success is None or run.status in _CUT_SHORT:
        yield f"did not run to its end ({run.status})"
    yield from run.notes
    wanted = {name: manifest.planner_reference.get(name) for name in _REFERENCE_OPTIONS}
    wanted["planner_timeout_s"] = split.timeout_seconds
    if wanted := {name: value for name, value in wanted.items() if value is not None}:
        if not (directory := Path(str(run.source))).is_dir():
            yield "another program's result, whose settings can't be checked"
            return
        options = SavedRun(directory).result.options
        for name, value in wanted.items():
            if options.get(name) != value:
                yield f"{name} is {options.get(name)!r}, and the manifest has {value!r}"


def _place(episode: EpisodeMetrics) -> str:
    return relative_to_cwd(Path(str(episode.source)))
