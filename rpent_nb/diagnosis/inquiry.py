"""Traces one unmet clause of a goal back to the first mistake that was never put right."""

import abc
import math
from typing import NamedTuple

import numpy as np

from rpent_nb.diagnosis.events import NEAR_M, TOPPLED_COSINE, is_for_pushing
from rpent_nb.diagnosis.findings import Cause
from rpent_nb.diagnosis.history import History
from rpent_nb.diagnosis.motions import (
    HIGH_FALL_M,
    MOVED_TRAVEL,
    SAME_SPOT_M,
    SETTLING_STEPS,
    Hold,
    Miss,
    Motions,
    Stall,
    Touch,
    has_stayed,
)
from rpent_nb.diagnosis.wording import centimetres, listed, resting_place
from rpent_nb.env.inspector import SCENERY

_IN_THE_PLACE_M = 0.07  # An object this near a destination stands in the way.
_SHOVED_M = 0.04
_WORKED_TRAVEL = 0.25  # A part that moves by this share of its travel was moved on purpose.
_NUDGED_TRAVEL = 0.05
_JAM_STEPS = 5  # A caught object rattles, so its contacts are gathered over some steps.


class Fault(NamedTuple):
    """A cause, its call and its sentence. `position` is its moment; by default, the call's end."""

    cause: Cause | None
    call: int | None
    summary: str
    position: int | None = None


class Inquiry(abc.ABC):
    """Looks into one clause that does not hold at the end of a branch.

    Args:
        history: The facts along the branch.
        motions: What the arms did.
        index: The clause's place in the goal.
    """

    def __init__(self, history: History, motions: Motions, index: int) -> None:
        self.history, self.motions, self.index = history, motions, index
        self.clause = history.outline.goal[index]
        held = np.flatnonzero(history.holds[:, index])
        self.last_held = int(held[-1]) if len(held) else -1

    @abc.abstractmethod
    def mistake(self) -> Fault | None:
        """Return the mistake that kept the clause from holding, or None if there was none."""

    @abc.abstractmethod
    def state_in_words(self) -> str:
        """Say how far the clause got, as in "bowl_1 still in the gripper"."""

    def missed(self, miss: Miss) -> Fault:
        """Return the fault of a missed grasp, or of the stall that caused it."""
        name = miss.nearest if miss.nearest in self.clause.objects else self.clause.objects[0]
        stall = self._stall_at(miss.first)
        # Coming down on the table, or on the object itself, is bad aim.
        if stall and (not stall.obstacles or set(stall.obstacles) - {SCENERY, name}):
            return self._blocked(stall)
        distance = math.dist(self.history.centres[name][miss.first], miss.arm.positions[miss.first])
        text = f"closed the fingers on nothing, {centimetres(distance)} from the middle of {name}"
        if miss.gap == 0 and any(hold.last == miss.shut for hold in self.motions.holds):
            text = f"closed the fingers on {name}, but they slid off"
        return self._fault("missed_grasp", miss.first, text, shown=miss.shut)

    def _fault(self, cause: Cause, position: int, text: str, shown: int | None = None) -> Fault:
        call = self.history.call_at[position]
        return Fault(cause, call, f"Call {call} {text}.", position if shown is None else shown)

    def _blocked(self, stall: Stall) -> Fault:
        mover = stall.held if stall.held in self.history.loose else "the arm"
        text = f"stalled with {mover} against {listed(stall.obstacles)}"
        if not stall.obstacles:
            text = "stalled with nothing in the way, as at the limit of the arm's reach"
        return self._fault("blocked", stall.last, text)

    def _stall_at(self, position: int) -> Stall | None:
        """Return the first stall before a position that the gripper has not left by then."""
        for stall in self.motions.stalls:
            path = stall.arm.positions[min(stall.last, position) : position + 1]
            if stall.first <= position and has_stayed(path):
                return stall
        return None

    def _first_miss(self) -> Fault | None:
        """Return the first missed grasp that was aimed at one of the clause's objects."""
        history = self.history
        for miss in self.motions.misses:
            if miss.first <= self.last_held or is_for_pushing(history, self.motions, miss):
                continue
            at = miss.first
            gap = min(history.gap(name, miss.arm.positions[at], at) for name in self.clause.objects)
            is_another_clauses = miss.nearest in self._goal_objects() - set(self.clause.objects)
            if gap < NEAR_M and not is_another_clauses:
                return self.missed(miss)
        return None

    def _wrong_object(self) -> Fault | None:
        """Return the first handling of something that the goal has no use for."""
        about = f"but the goal is about {listed(self.clause.objects)}"
        faults = [
            self._fault("wrong_object", hold.first, f"picked up {hold.name}, {about}", shown)
            for hold in self.motions.holds
            if hold.carried and self._is_needless(hold)
            for shown in [self._lifted_at(hold)]
        ]
        faults += [
            self._fault("wrong_object", touch.last, f"pushed {touch.name}, {about}")
            for touch in self.motions.touches
            if self._pushes_into_place(touch)
        ]
        for name in self.history.outline.parts:
            travel = self.history.travel[name]
            moved = np.flatnonzero(abs(travel - travel[0]) > _WORKED_TRAVEL)
            if len(moved) and self._is_needless_move(name, travel[moved[0]] > travel[0]):
                faults.append(self._fault("wrong_object", moved[0], f"moved {name}, {about}"))
        return min(faults, key=lambda fault: fault.position or 0, default=None)

    def _pushes_into_place(self, touch: Touch) -> bool:
        """Return whether a touch brings an object that is not the goal's to the destination."""
        history, name = self.history, touch.name
        if name not in history.loose or name in self._goal_objects():
            return False
        span = [touch.first, touch.last]
        offsets = history.destinations[span, self.index] - history.centres[name][span]
        before, after = np.linalg.norm(offsets[:, :2], axis=1)
        return bool(after < _IN_THE_PLACE_M and before - after > _SHOVED_M)

    def _lifted_at(self, hold: Hold) -> int:
        """Return the position, in the call that grasped an object, at which it is highest."""
        last = min(self.history.end_of_call(self.history.call_at[hold.first]), hold.last)
        return hold.first + int(self.history.centres[hold.name][hold.first : last + 1, 2].argmax())

    def _goal_objects(self) -> set[str]:
        return {name for clause in self.history.outline.goal for name in clause.objects}

    def _is_needless(self, hold: Hold) -> bool:
        """Return whether a loose object was neither wanted, nor cleared out of the way."""
        history, name = self.history, hold.name
        if name not in history.loose or name in self._goal_objects():
            return False
        start, end = history.centres[name][[hold.first, hold.landed]]
        before, after = (
            np.linalg.norm(history.destinations[at] - centre, axis=1)
            for at, centre in ((hold.first, start), (hold.landed, end))
        )
        was_in_the_place = ((before < _IN_THE_PLACE_M) & (after > _IN_THE_PLACE_M)).any()
        was_on_top = any(
            history.centres[under][hold.first, 2] < start[2]
            for under in history.neighbours(name, max(hold.first - 1, 0)) & self._goal_objects()
            if under in history.loose
        )
        return not (was_in_the_place or was_on_top)

    def _is_needless_move(self, part: str, is_opening: bool) -> bool:
        """Return whether moving a drawer, door or knob served no clause of the goal."""
        history = self.history
        fixtures = history.outline.parts
        if part in self._goal_objects():
            return False
        involved = {clause.carrier for clause in history.outline.goal}
        for name in self._goal_objects() & set(history.loose):
            involved |= history.neighbours(name, 0)
        if self.clause.kind in ("open", "shut"):
            return part not in involved and is_opening == (self.clause.kind == "open")
        return is_opening and not involved & {part, fixtures[part]}

    def _idle_stall(self) -> Fault | None:
        """Return the first stall that was no part of a grasp, a set-down or a push that worked."""
        history = self.history
        worked = [at for h in self.motions.holds if h.carried for at in (h.first, h.last)]
        for name in history.outline.parts:
            changes = np.diff(np.round(history.travel[name] / _WORKED_TRAVEL))
            worked += (np.flatnonzero(changes) + 1).tolist()
        fruitful_calls = {history.call_at[at] for at in worked}
        overcome = [self._stall_at(at) for at in worked]
        for stall in self.motions.stalls:
            is_fruitful = history.call_at[stall.last] in fruitful_calls or stall in overcome
            if not (is_fruitful or stall.held) and stall.last > self.last_held:
                return self._blocked(stall)
        return None


class ObjectInquiry(Inquiry):
    """Looks into a clause that wants an object put somewhere, or held up."""

    def __init__(self, history: History, motions: Motions, index: int) -> None:
        super().__init__(history, motions, index)
        self._name = self.clause.objects[0]
        carries = [hold for hold in motions.holds if hold.name == self._name and hold.carried]
        self._carry = carries[-1] if carries else None

    def mistake(self) -> Fault | None:
        carry = self._carry
        if self.last_held >= 0 and (carry is None or carry.last < self.last_held):
            text = f"moved {self._name} out of place, so {self.clause.text} no longer holds"
            return self._fault("wrong_place", self.last_held + 1, text)
        if carry is None:
            return (
                self._first_miss()
                or self._wrong_object()
                or self._push()
                or self._idle_stall()
                or self._knock()
            )
        if carry.ending is None:
            stall = self._stall_at(self.history.end) or self._final_stall(carry)
            return self._blocked(stall) if stall and stall.last > carry.first else None
        return self._bad_release(carry)

    def state_in_words(self) -> str:
        if self._carry is None:
            return f"{self._name} never picked up"
        if self._carry.ending:
            return f"{self._name} put down again"
        if self.clause.kind == "lift":
            return f"{self._name} not lifted high enough"
        return f"{self._name} still in the gripper"

    def _final_stall(self, carry: Hold) -> Stall | None:
        """Return the first stall with the object after which it got no nearer to its place."""
        distances = self._distances()
        for stall in self.motions.stalls:
            gain = distances[stall.last] - distances[stall.last :].min()
            if stall.held == self._name and stall.last > carry.first and not gain > SAME_SPOT_M:
                return stall
        return None

    def _distances(self) -> np.ndarray:
        """Return the object's horizontal distance from its place, at each position."""
        offsets = self.history.destinations[:, self.index] - self.history.centres[self._name]
        return np.linalg.norm(offsets[:, :2], axis=1)

    def _bad_release(self, carry: Hold) -> Fault | None:
        history, name = self.history, self._name
        let_go = min(carry.last + 1, history.end)
        stall = self._stall_at(carry.last)
        if stall and stall.held == name and not stall.is_downward:
            return self._blocked(stall)
        where = resting_place(history, name, carry.landed)
        if self.clause.kind == "place":
            where = f"{where}, {self._off_by(carry.landed)}"
        if carry.ending == "slipped":
            for stall in self.motions.stalls:  # An obstacle may have pried it out, with no fall.
                is_same_call = history.call_at[stall.last] == history.call_at[let_go]
                if is_same_call and carry.fall < SAME_SPOT_M:
                    return self._blocked(stall)
            text = f"lost {name} from the closed fingers, and it landed {where}"
            return self._fault("dropped", let_go, text)
        # Letting go a little above a container, or nearly at the right place, is a way to place.
        is_aimed = self._distances()[carry.last] < NEAR_M or bool(
            history.neighbours(name, carry.landed) - {SCENERY}
        )
        if carry.is_drop and (carry.fall > HIGH_FALL_M or not is_aimed):
            text = f"let {name} fall {centimetres(carry.fall)}, and it landed {where}"
            return self._fault("dropped", let_go, text)
        if self.clause.kind == "lift":
            return None
        return self._fault("wrong_place", let_go, f"left {name} {where}", shown=carry.landed)

    def _shoves(self) -> list[Touch]:
        """Return the touches by which the robot moved the object without grasping it."""
        history, name = self.history, self._name
        return [
            touch
            for touch in self.motions.touches
            if (touch.name, touch.held) == (name, None)
            and history.shift(name, touch.first, touch.last + SETTLING_STEPS) > _SHOVED_M
        ]

    def _push(self) -> Fault | None:
        """Return the fault of pushing the object toward its place, but not into it."""
        distances, ups = self._distances(), self.history.ups[self._name]
        is_nearer = distances[0] - distances.min() > _SHOVED_M
        if not (is_nearer and ups[0] @ ups[-1] > TOPPLED_COSINE and (shoves := self._shoves())):
            return None
        text = f"pushed {self._name}, and left it {self._off_by(self.history.end)}"
        return self._fault("wrong_place", shoves[-1].last, text)

    def _knock(self) -> Fault | None:
        """Return the fault of knocking the object away."""
        if not (shoves := self._shoves()):
            return None
        return self._fault("missed_grasp", shoves[0].first, f"knocked {self._name} away")

    def _off_by(self, position: int) -> str:
        distance = centimetres(self._distances()[position])
        return f"{distance} from the middle of {self.clause.destination}"


class JointInquiry(Inquiry):
    """Looks into a clause that wants a drawer, door or knob at one end of its travel."""

    def __init__(self, history: History, motions: Motions, index: int) -> None:
        super().__init__(history, motions, index)
        self._sign = 1 if self.clause.kind == "open" else -1
        # Of several, the one that is farthest open decides, whether one must open or all must shut.
        self._name = max(self.clause.objects, key=lambda name: history.travel[name][-1])

    def mistake(self) -> Fault | None:
        history, name = self.history, self._name
        for stall in self.motions.stalls:
            is_on_it = name in (stall.held, *stall.obstacles)
            if is_on_it and stall.last > self.last_held and self._is_attempt(stall):
                return self._jammed(stall)
        if (moved := self._last_progress()) is None:
            return self._first_miss() or self._wrong_object() or self._idle_stall()
        for stall in self.motions.stalls:
            if stall.last >= moved and history.call_at[stall.last] == history.call_at[moved]:
                return self._jammed(stall)
        if caught := self._in_the_way(moved):
            text = f"moved {name} until {listed(caught)} got in the way, {self._share()}"
            return self._fault("blocked", moved, text)
        holds = [hold for hold in self.motions.holds if hold.name == name]
        if holds and holds[-1].ending == "slipped":
            text = f"lost its grip on {name}, {self._share()}"
            return self._fault("missed_grasp", min(holds[-1].last + 1, history.end), text)
        return self._fault("incomplete", moved, f"moved {name}, but left it {self._share()}")

    def state_in_words(self) -> str:
        return f"{self._name} {self._share()}"

    def _share(self) -> str:
        return f"at {max(self.history.travel[self._name][-1], 0):.0%} of its travel"

    def _progress(self) -> np.ndarray:
        return self._sign * self.history.travel[self._name]

    def _last_progress(self) -> int | None:
        """Return when the part came nearest to its goal, if it has moved since it was farthest."""
        progress = self._progress()
        worst = max(int(progress.argmin()), self.last_held)
        worst += int(progress[worst:].argmin())
        if progress[-1] - progress[worst] < MOVED_TRAVEL:
            return None
        return worst + int(
            np.argmax(progress[worst:] > progress[worst:].max() - _NUDGED_TRAVEL / 5)
        )

    def _is_attempt(self, stall: Stall) -> bool:
        """Return whether a stall on the part came from trying to move it, and it got no farther."""
        history, progress = self.history, self._progress()
        call = history.call_at[stall.last]
        began = history.call_at.index(call)
        is_carrying = any(
            hold.name in history.loose and hold.first <= stall.last and hold.last >= began
            for hold in self.motions.holds
        )
        went_the_other_way = progress[stall.last] < progress[began - 1] - _WORKED_TRAVEL
        gain = progress[-1] - progress[stall.last]
        return not (is_carrying or went_the_other_way or gain > _NUDGED_TRAVEL)

    def _jammed(self, stall: Stall) -> Fault:
        text = f"stalled with {self._name} {self._share()}"
        if caught := self._in_the_way(stall.last):
            text = f"{text}, and {listed(caught)} in the way"
        elif hit := [name for name in stall.obstacles if name != self._name]:
            text = f"{text}, and the arm against {listed(hit)}"
        return self._fault("blocked", stall.last, text)

    def _in_the_way(self, position: int) -> list[str]:
        """Return the loose objects that are caught between the part and something fixed."""
        history, part = self.history, self._name
        around = range(max(position - _JAM_STEPS, 0), min(position + _JAM_STEPS, history.end) + 1)
        touched = {name for at in around for name in history.neighbours(part, at)}
        return [
            name
            for name in sorted(touched.intersection(history.loose))
            if any(history.neighbours(name, at) - {part, *history.loose} for at in around)
        ]
