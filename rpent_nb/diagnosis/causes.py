"""Chooses one cause, and its call, for a branch that is not solved.

Each clause that is unmet at the end is traced back to the first mistake that was never put right.
The earliest of those is the cause. If there is none, the episode stopped short.
"""

from collections.abc import Sequence

import numpy as np

from rpent_nb.diagnosis.events import is_for_pushing
from rpent_nb.diagnosis.history import History
from rpent_nb.diagnosis.inquiry import Fault, Inquiry
from rpent_nb.diagnosis.joint_inquiry import JointInquiry
from rpent_nb.diagnosis.motions import Motions
from rpent_nb.diagnosis.object_inquiry import HandoverInquiry, ObjectInquiry
from rpent_nb.diagnosis.wording import failure_of, listed
from rpent_nb.record.trace import CallRecord

_MOVED_M = 0.02  # A gripper that stays within this has only held still.


def no_motion(calls: Sequence[CallRecord]) -> Fault:
    """Return the fault of a branch on which the robot never moved."""
    for n, call in enumerate(calls, 1):
        if problem := failure_of(call):
            return Fault("no_motion", n, f"The robot never moved, and call {n} failed: {problem}.")
    if not calls:
        return Fault("no_motion", None, "The episode has no call, so the robot never moved.")
    if calls[-1].tool == "finish":
        return Fault("no_motion", len(calls), f"Call {len(calls)} finished before any motion.")
    return Fault("no_motion", None, "No call moved the robot.")


def find_fault(history: History, motions: Motions) -> Fault:
    """Return the fault of a branch that is not solved."""
    unmet = np.flatnonzero(~history.holds[-1]).tolist()
    inquiries = [inquiry for index in unmet if (inquiry := _inquiry(history, motions, index))]
    if faults := [fault for inquiry in inquiries if (fault := inquiry.mistake())]:
        return min(faults, key=lambda fault: (fault.call, fault.position))
    has_moved = any(np.ptp(arm.positions, axis=0).max() > _MOVED_M for arm in history.arms)
    if not (has_moved or motions.holds or motions.stalls):
        return no_motion(history.calls)
    if not unmet:
        return Fault("unknown", None, "Every clause seems to hold, but the simulator disagrees.")
    if not inquiries:
        return Fault("unknown", None, "The robot does not say which objects the goal is about.")
    return _empty_grasp(history, motions, inquiries) or _stopped_short(history, inquiries)


def _inquiry(history: History, motions: Motions, index: int) -> Inquiry | None:
    clause = history.outline.goal[index]
    can_move = clause.objects and all(name in history.centres for name in clause.objects)
    if clause.kind == "other" or not can_move:
        return None
    if clause.kind == "hold":
        return HandoverInquiry(history, motions, index)
    kind = ObjectInquiry if clause.kind in ("place", "lift") else JointInquiry
    return kind(history, motions, index)


def _empty_grasp(history: History, motions: Motions, inquiries: list[Inquiry]) -> Fault | None:
    """Blame fingers that closed far from the object, if nothing was achieved afterwards."""
    progress = max((hold.last for hold in motions.holds if hold.carried), default=0)
    for miss in motions.misses:
        # For a drawer or a knob, fingers that close in transit are more likely meant to push.
        waiting = [i for i in inquiries if miss.is_deliberate or isinstance(i, ObjectInquiry)]
        if waiting and miss.first > progress and not is_for_pushing(history, motions, miss):
            return waiting[0].missed(miss)
    return None


def _stopped_short(history: History, inquiries: list[Inquiry]) -> Fault:
    """Blame the failed calls that an episode ended with, or else its ending."""
    calls, blamed = history.calls, None
    for n in range(len(calls), 0, -1):
        if failure_of(calls[n - 1]) and not calls[n - 1].is_cell:
            blamed = n
        elif calls[n - 1].moved:
            break
    states = listed([inquiry.state_in_words() for inquiry in inquiries])
    if blamed:
        call = calls[blamed - 1]
        sentence = f"Call {blamed} failed ({failure_of(call)}), and it ended with {states}."
        return Fault("incomplete", blamed, sentence)
    ending = "Call {} finished" if calls[-1].tool == "finish" else "It ended after call {}"
    return Fault("incomplete", len(calls), f"{ending.format(len(calls))} with {states}.")
