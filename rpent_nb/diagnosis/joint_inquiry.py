"""`JointInquiry`: why a drawer, door or knob is not as the goal wants it."""

from rpent_nb._util.arrays import Floats
from rpent_nb.diagnosis.history import History
from rpent_nb.diagnosis.inquiry import WORKED_TRAVEL, Fault, Inquiry
from rpent_nb.diagnosis.motions import (
    MOVED_TRAVEL,
    Motions,
    Stall,
)
from rpent_nb.diagnosis.wording import listed

_NUDGED_TRAVEL = 0.05  # A part that gains more after a stall has got past it.
_CREEP_TRAVEL = 0.01
_JAM_STEPS = 5  # A caught object rattles, so its contacts are gathered over some steps.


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
            return self._first_miss() or self._wrong_object() or self._stall_or_stray_grasp()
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

    def _progress(self) -> Floats:
        return self._sign * self.history.travel[self._name]

    def _last_progress(self) -> int | None:
        """Return when the part came nearest to its goal, if it has moved since it was farthest."""
        progress = self._progress()
        worst = max(int(progress.argmin()), self.last_held)
        worst += int(progress[worst:].argmin())
        if progress[-1] - progress[worst] < MOVED_TRAVEL:
            return None
        is_at_best = progress[worst:] > progress[worst:].max() - _CREEP_TRAVEL
        return worst + int(is_at_best.argmax())

    def _is_attempt(self, stall: Stall) -> bool:
        """Return whether a stall on the part came from trying to move it, and it got no farther."""
        history, progress = self.history, self._progress()
        call = history.call_at[stall.last]
        began = history.call_at.index(call)
        is_carrying = any(
            hold.name in history.loose and hold.first <= stall.last and hold.last >= began
            for hold in self.motions.holds
        )
        went_the_other_way = progress[stall.last] < progress[began - 1] - WORKED_TRAVEL
        gain = progress[-1] - progress[stall.last]
        return not (is_carrying or went_the_other_way or gain > _NUDGED_TRAVEL)

    def _jammed(self, stall: Stall) -> Fault:
        text = f"stalled with {self._name} {self._share()}"
        if caught := self._in_the_way(stall.last):
            text = f"{text}, and {listed(caught)} in the way"
        elif hit := [name for name in stall.obstacles if name != self._name]:
            text = f"{text}, and the arm against {listed(hit)}"
        return self._fault("blocked", stall.onset, text, shown=stall.last)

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
