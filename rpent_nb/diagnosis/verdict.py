"""`diagnose`: puts a branch's clauses, events and cause together."""

from collections.abc import Sequence

import numpy as np

from rpent_nb.diagnosis.causes import find_fault, no_motion
from rpent_nb.diagnosis.events import find_events
from rpent_nb.diagnosis.findings import ClauseStatus, Diagnosis
from rpent_nb.diagnosis.history import History
from rpent_nb.diagnosis.inquiry import Fault
from rpent_nb.diagnosis.motions import Motions
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord


def diagnose(episode: Result, calls: Sequence[CallRecord], history: History | None) -> Diagnosis:
    """Return the diagnosis of one branch.

    Args:
        episode: The episode's result, on any branch.
        calls: The branch's calls.
        history: The facts along it, or None if the robot gives no ground truth.
    """
    is_solved = calls[-1].steps_to_success is not None if calls else episode.solved_at_start
    is_judged = calls[-1].judged if calls else episode.storage.judged_at_start
    motions = Motions(history) if history else None
    if is_solved:
        fault = Fault(None, None, _success_sentence(episode, calls))
    elif history and motions and is_judged:
        fault = find_fault(history, motions)
    elif not any(call.moved for call in calls):
        fault = no_motion(calls)
    elif is_judged:
        fault = Fault("unknown", None, "This robot gives no ground truth to tell the cause from.")
    else:
        fault = Fault("unknown", None, "This robot can't tell whether the goal holds.")
    position = fault.position
    if history and fault.call and position is None:
        position = history.end_of_call(fault.call)
    return Diagnosis(
        cause=fault.cause,
        call=fault.call,
        summary=fault.summary,
        goal=_clauses(history) if history else [],
        events=find_events(history, motions) if history and motions else [],
        false_claim=is_judged and not is_solved and any(map(_claims_success, calls)),
        position=position,
        state=history.states[position] if history and position is not None else None,
    )


def _claims_success(call: CallRecord) -> bool:
    is_planners_finish = call.author == "planner" and call.tool == "finish"
    return is_planners_finish and call.result.data.get("status") == "success"


def _success_sentence(episode: Result, calls: Sequence[CallRecord]) -> str:
    if episode.solved_at_start:
        return "The goal held from the start."
    solving = (n for n, c in enumerate(calls, 1) if c.moved and c.steps_to_success is not None)
    return f"The goal was reached in call {next(solving, len(calls))}."


def _clauses(history: History) -> list[ClauseStatus]:
    statuses = []
    for clause, holds in zip(history.outline.goal, history.holds.T, strict=True):
        changes = np.flatnonzero(np.diff(holds, prepend=False)).tolist()
        first_held = history.call_at[changes[0]] if changes else None
        statuses.append(
            ClauseStatus(text=clause.text, holds=holds[-1], first_held=first_held, changes=changes)
        )
    return statuses
