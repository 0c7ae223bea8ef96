"""Choose the next step toward a goal, from its clauses and the scene as it is now.

Knobs come first, while nothing stands near them. Objects are placed next, each base before what it
carries. Then drawers and doors are shut, those that are to end open are opened, and an object that
is to be held up is picked up last.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rpent_nb.robots.privileged.oracle.situation import (
    GoalClause,
    JointClause,
    JointMove,
    LiftClause,
    PlaceClause,
    SceneFacts,
)
from rpent_nb.robots.privileged.oracle.targets import PixelTarget

_JOINT_VERBS = {
    "pull_open": "open",
    "push_shut": "shut",
    "turn_on": "turn on",
    "turn_off": "turn off",
}


@dataclass(frozen=True)
class GoalStep:
    """One call of a pointing tool, before its pixel is chosen.

    Attributes:
        tool: The tool's name.
        target: What to point at. None if there is no such place.
        purpose: What it is for. It tells this step from every other.
        completes: The text of the clause that should hold afterwards, if any.
        destination: For `pick_up`, where the object will go. It is best seen with empty fingers.
    """

    tool: str
    target: PixelTarget | None
    purpose: str
    completes: str | None = None
    destination: PixelTarget | None = None


class StepChooser:
    """Works out the next step from the present state alone, so that a run can begin anywhere.

    Args:
        clauses: The goal.
        facts: The scene.
        done: The purposes of the steps that this run has made. A drawer or door that it has moved
            to clear the way counts as moved, however far it went.
    """

    def __init__(
        self, clauses: Sequence[GoalClause], facts: SceneFacts, done: Collection[str] = ()
    ) -> None:
        self._facts = facts
        self._done = done
        self._places = [clause for clause in clauses if isinstance(clause, PlaceClause)]
        self._lifts = [clause for clause in clauses if isinstance(clause, LiftClause)]
        self._joints = [c for c in clauses if isinstance(c, JointClause) and not c.holds]
        # An object in the fingers has yet to be put down, even if it is inside its region.
        pending = (c for c in self._places if not c.holds or c.item == facts.held)
        # Lowest first, since an open drawer covers those below it.
        self._pending = sorted(pending, key=lambda c: c.target.centre[2] if c.access else 0)

    def next_step(self) -> GoalStep:
        """Return the next step. At least one clause must be unmet."""
        if held := self._facts.held:
            return self._step_with(held)
        if knobs := self._joint_clauses("turn_on", "turn_off"):
            return _finishing(knobs[0])
        if self._pending:
            on_settled_base = [c for c in self._pending if self._is_settled(c.base)]
            ready = [c for c in on_settled_base if not self._in_the_way(c)]
            return self._toward((ready or on_settled_base or self._pending)[0])
        if to_shut := self._joint_clauses("push_shut"):
            return _finishing(to_shut[-1])
        if to_open := self._joint_clauses("pull_open"):
            return _finishing(to_open[0])
        lift = next(clause for clause in self._lifts if not clause.holds)
        return self._fetch(lift.item, f"for {lift.text}", completes=lift.text)

    def _step_with(self, held: str) -> GoalStep:
        """Put the held object in its place if that is ready for it, and otherwise on the table."""
        for clause in self._pending:
            if clause.item != held or self._occupants(clause) or not self._is_settled(clause.base):
                continue
            if not self._open_way(clause.access, f"for {clause.text}"):
                purpose = f"put down {held} for {clause.text}"
                return GoalStep("put_down", clause.target, purpose, clause.text)
        spot = self._facts.free_spot(held, [clause.target for clause in self._places])
        return GoalStep("put_down", spot, f"put {held} aside")

    def _toward(self, clause: PlaceClause) -> GoalStep:
        """Return the next step of a placement, with empty fingers."""
        if clause.extract_first and clause.access:
            return self._fetch(clause.item, "to take it out")
        if step := self._open_way(clause.access, f"for {clause.text}"):
            return step
        if occupants := self._occupants(clause):
            return self._fetch(occupants[0], f"to make room for {clause.item}")
        return self._fetch(clause.item, f"for {clause.text}", destination=clause.target)

    def _fetch(
        self,
        item: str,
        reason: str,
        completes: str | None = None,
        destination: PixelTarget | None = None,
    ) -> GoalStep:
        """Return the next step toward holding an object: open the way, unstack it, pick it up."""
        if step := self._open_way(self._facts.access_to(item), f"to reach {item}"):
            return step
        stack = [item]
        while load := [name for name in self._facts.load_on(stack[-1]) if name not in stack]:
            stack.append(load[0])
        top = self._facts.item(stack[-1])
        if len(stack) > 1:
            return GoalStep("pick_up", top, f"pick up {stack[-1]} to take it off {stack[-2]}")
        return GoalStep("pick_up", top, f"pick up {item} {reason}", completes, destination)

    def _open_way(self, moves: Sequence[JointMove], reason: str) -> GoalStep | None:
        steps = (_joint_step(move, reason) for move in moves)
        return next((step for step in steps if step.purpose not in self._done), None)

    def _joint_clauses(self, *tools: str) -> list[JointClause]:
        """Return the unmet clauses that need one of some tools, lowest first."""
        clauses = (clause for clause in self._joints if clause.move.tool in tools)
        return sorted(clauses, key=lambda clause: clause.move.target.centre[2])

    def _in_the_way(self, clause: PlaceClause) -> bool:
        return bool(self._occupants(clause) or self._facts.load_on(clause.item))

    def _occupants(self, clause: PlaceClause) -> list[str]:
        """Return the objects that must leave a place. Those that the goal needs there may stay."""
        needed = {c.item for c in self._places if c.holds} | {c.base for c in self._places}
        return [name for name in clause.occupants if name not in needed]

    def _is_settled(self, name: str | None) -> bool:
        """Return whether an object, and all that the goal stacks it on, will stay where it is."""
        bases = {clause.item: clause.base for clause in self._places}
        while name in bases:
            if any(clause.item == name for clause in self._pending):
                return False
            name = bases.pop(name)
        return True


def _joint_step(move: JointMove, reason: str, completes: str | None = None) -> GoalStep:
    purpose = f"{_JOINT_VERBS[move.tool]} {move.part} {reason}"
    return GoalStep(move.tool, move.target, purpose, completes)


def _finishing(clause: JointClause) -> GoalStep:
    return _joint_step(clause.move, f"for {clause.text}", clause.text)
