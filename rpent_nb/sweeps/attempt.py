"""Give every attempt a whole result, however its worker ended."""

from pathlib import Path
from typing import Any

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.record.result import Result, StorageInfo
from rpent_nb.record.writer import TRACE, write_result
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.store import read_result
from rpent_nb.sweeps.worker_config import INPUTS, WorkerConfig


def conclude(
    directory: Path, entry: Entry, recipe: WorkerConfig, last: Result | None, fault: str | None
) -> Result:
    """An attempt's result, as it is left on disk.

    Args:
        last: What the worker last reported. It stands in for files that never arrived.
        fault: The error of a run that has no ending of its own. With None, it was stopped.
    """
    saved = read_result(directory)
    result = saved or _stand_in(directory, entry, recipe, last)
    # The worker had copies of these.
    named = {name: recipe.record.options[name] for name in (*INPUTS, "vla", "tools")}
    changes: dict[str, Any] = {"options": {**result.options, **named}}
    if result.termination_reason is None and fault is None:
        changes["termination_reason"] = "stopped"
    elif result.termination_reason is None:
        error = replace_surrogates(fault or "")
        changes |= {"termination_reason": "error", "error_kind": "machine", "planner_error": error}
    if (result := result.model_copy(update=changes)) != saved:
        write_result(directory, result)
    return result


def _stand_in(directory: Path, entry: Entry, recipe: WorkerConfig, last: Result | None) -> Result:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / TRACE).touch()
    if last:
        lost = {"storage": StorageInfo(), "termination_reason": None, "finish_status": None}
        return last.model_copy(update=lost)
    return Result(
        robot=recipe.keywords["robot"],
        robot_model=recipe.keywords.get("robot_model"),
        suite=entry.suite,
        task=entry.task,
        seed=entry.seed,
        instruction="",
        options=recipe.record.options,
        output_dir=directory,
    )
