"""Work out each branch's result from the episode's calls and runs.

A run belongs to a branch if it made any of that branch's calls, or if it ended there.
"""

from collections.abc import Sequence
from typing import Any

from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import RunRecord, total_cost

SOLVED_AT_START = "The goal holds before the robot has moved, so any run counts as solved."

_ENDING = (
    "termination_reason",
    "finish_status",
    "finish_summary",
    "planner_error",
    "error_kind",
    "provider_fault",
)
_SETUP = ("plan_source", "memory", "host", "generation", "hashes")


def place_run(
    run: RunRecord, number: int, tree: CallTree, branch: str, head: int | None
) -> RunRecord:
    """Return a run with its `branch`, and the numbers of its first and last call there.

    Args:
        run: The run.
        number: Which of the episode's runs it is, from 1.
        tree: The episode's calls.
        branch: The branch that it is on, or ended on.
        head: The id of that branch's last call, or None if it has none.
    """
    span = tree.run_spans(head).get(number)
    first, last = (span.first, span.last) if span else (None, None)
    return run.model_copy(update={"branch": branch, "first_call": first, "last_call": last})


def run_fields(run: RunRecord) -> dict[str, Any]:
    """Return the fields of a `Result` that describe this run, by name."""
    fields = {name: getattr(run, name) for name in (*_ENDING, *_SETUP, "warnings")}
    known = {name: getattr(run, name) for name in ("options", "versions") if getattr(run, name)}
    if run.elapsed_s is not None:
        known["elapsed_s"] = run.elapsed_s
    return {**fields, **known, "planner": run.stats}


def with_last_run(result: Result, run: RunRecord, number: int, tree: CallTree) -> Result:
    """Return an older result of an episode, updated with the last run's cost and ending.

    Args:
        result: The older result. Its calls stay as they are.
        run: The run.
        number: Which of the episode's runs it is, from 1.
        tree: The episode's calls.
    """
    placed = place_run(run, number, tree, result.storage.branch, result.storage.head)
    runs = [*result.runs[: number - 1], placed]
    return result.model_copy(
        update={**run_fields(run), "runs": runs, "total_cost": total_cost(runs)}
    )


def amend_last_run(result: Result, **changes: Any) -> Result:
    """Return a result with fields of its last run changed, both at the top and in `runs`."""
    runs = [*result.runs[:-1], *(run.model_copy(update=changes) for run in result.runs[-1:])]
    return result.model_copy(update={**changes, "runs": runs})


def describe(
    episode: Result, tree: CallTree, branch: str, head: int | None, *, closed: bool
) -> Result:
    """Return the episode's result as it is for one branch. Its runs and marks stay the episode's.

    Args:
        episode: A result with all the runs.
        tree: The episode's calls.
        branch: The branch's name.
        head: The id of its last call, or None if it has none.
        closed: Whether the episode is over, which is the ending of a branch that has no other.
    """
    fields: dict[str, Any] = {
        name: Result.model_fields[name].default
        for name in (*_ENDING, *_SETUP, "warnings", "planner", "assisted")
    }
    fields["elapsed_s"] = round(tree.duration_s(head), 3)
    runs = _runs_of(episode.runs, tree, branch, head)
    if runs:
        number, run = runs.popitem()
        fields |= run_fields(run)
        if not _ended_here(run, number, tree, branch, head):
            fields |= dict.fromkeys(_ENDING)
        spans = tree.run_spans(head)
        movers = (other for n, other in runs.items() if n in spans and spans[n].moved)
        fields["assisted"] = not all(map(run.has_same_author, movers))
    if closed and fields["termination_reason"] is None:
        fields["termination_reason"] = "closed"
    if episode.solved_at_start:
        fields["warnings"] = list(dict.fromkeys([SOLVED_AT_START, *fields["warnings"]]))
    fields["total_cost"] = total_cost(episode.runs)
    fields["storage"] = episode.storage.model_copy(update={"head": head, "branch": branch})
    return episode.model_copy(update=fields | _progress(episode, tree, head))


def branch_result(episode: Result, tree: CallTree, branch: str, head: int | None) -> Result:
    """Return a branch's own result, which has only that branch's runs and marks."""
    closed = episode.termination_reason == "closed"
    result = describe(episode, tree, branch, head, closed=closed)
    runs = list(_runs_of(episode.runs, tree, branch, head).values())
    return result.model_copy(
        update={"runs": runs, **dict(episode.storage.branch_marks.get(branch, ()))}
    )


def _runs_of(
    runs: Sequence[RunRecord], tree: CallTree, branch: str, head: int | None
) -> dict[int, RunRecord]:
    """Return the runs that belong to a branch, in order, by their number."""
    spans = tree.run_spans(head)
    return {n: run for n, run in enumerate(runs, 1) if n in spans or run.branch == branch}


def _ended_here(run: RunRecord, number: int, tree: CallTree, branch: str, head: int | None) -> bool:
    """Return whether a run ended on a branch, or the branch has all the calls that led there."""
    if run.branch == branch:
        return True
    where_it_ended = tree.run_spans(tree.heads.get(run.branch)).get(number)
    return tree.run_spans(head)[number] == where_it_ended


def _progress(episode: Result, tree: CallTree, head: int | None) -> dict[str, Any]:
    """Return the fields of a `Result` that say how far the robot got by the end of a call."""
    if head is None:
        steps, replayable, judged = 0, True, episode.storage.judged_at_start
        steps_to_success = 0 if episode.solved_at_start else None
    else:
        call = tree.calls[head]
        steps, replayable, judged = call.steps, call.replayable, call.judged
        steps_to_success = call.steps_to_success
    solved = steps_to_success is not None
    return {
        "environment_success": solved if solved or judged else None,
        "steps": steps,
        "steps_to_success": steps_to_success,
        "replayable": replayable,
    }
