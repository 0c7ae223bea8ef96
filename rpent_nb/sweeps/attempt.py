"""Make sure that every attempt at an episode has a complete result, however its worker ended."""

from pathlib import Path
from typing import Any

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.record.result import Result, StorageInfo
from rpent_nb.record.writer import TRACE, write_result
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.store import read_result
from rpent_nb.sweeps.worker_config import INPUTS, WorkerConfig


def conclude(
    directory: Path, entry: Entry, config: WorkerConfig, last: Result | None, fault: str | None
) -> Result:
    """Complete an attempt's result, save it if it changed, and return it.

    Args:
        directory: The attempt's run directory.
        entry: The episode that was attempted.
        config: The configuration that it ran with.
        last: The result that the worker last reported. It is used if no files arrived.
        fault: The error to record if the run has no termination reason. With None, such a run is
            recorded as stopped.
    """
    saved = read_result(directory)
    result = saved or _placeholder_result(directory, entry, config, last)
    # The worker ran on copies of these, so record the originals' names.
    originals = {name: config.record.options[name] for name in (*INPUTS, "vla", "tools")}
    changes: dict[str, Any] = {"options": {**result.options, **originals}}
    if result.termination_reason is None and fault is None:
        changes["termination_reason"] = "stopped"
    elif result.termination_reason is None:
        error = replace_surrogates(fault or "")
        changes |= {"termination_reason": "error", "error_kind": "machine", "planner_error": error}
    if (result := result.model_copy(update=changes)) != saved:
        write_result(directory, result)
    return result


def _placeholder_result(
    directory: Path, entry: Entry, config: WorkerConfig, last: Result | None
) -> Result:
    """Build a result for an attempt that saved none."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / TRACE).touch()
    if last:
        lost = {"storage": StorageInfo(), "termination_reason": None, "finish_status": None}
        return last.model_copy(update=lost)
    return Result(
        robot=config.keywords["robot"],
        robot_model=config.keywords.get("robot_model"),
        suite=entry.suite,
        task=entry.task,
        seed=entry.seed,
        instruction="",
        options=config.record.options,
        output_dir=directory,
    )
