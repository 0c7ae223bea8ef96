"""`Diagnosis`: what became of a goal, what happened physically, and why the episode failed."""

import bisect
from typing import Literal

from pydantic import BaseModel

from rpent_nb._util.display import RichDisplay

Cause = Literal[
    "no_motion",
    "wrong_object",
    "wrong_place",
    "missed_grasp",
    "dropped",
    "blocked",
    "incomplete",
    "unknown",
]
EventKind = Literal["grasp", "release", "drop", "missed_grasp", "collision", "knocked_over"]


class ClauseStatus(BaseModel, frozen=True):
    """What became of one clause of the goal.

    Attributes:
        text: The clause, such as "In(milk_1, basket_1_contain_region)".
        holds: Whether it is true at the end of the branch.
        first_held: The number of the call after which it first held. It is 0 if it held at the
            start, and None if it never did.
        changes: The positions on the branch's timeline at which it became true, false, true and so
            on, in order. See `PhysicalEvent.position`.
    """

    text: str
    holds: bool
    first_held: int | None = None
    changes: list[int] = []

    def holds_at(self, position: int) -> bool:
        """Return whether the clause is true at a position on the branch's timeline."""
        return bisect.bisect_right(self.changes, position) % 2 == 1


class PhysicalEvent(BaseModel, frozen=True):
    """Something that happened to an object or to the robot.

    Attributes:
        kind: `grasp`; `release`, if the object was set down; `drop`, if it slipped or fell;
            `missed_grasp`, if the fingers closed on nothing; `collision`; or `knocked_over`.
        call: The number, from 1, of the call in which it happened.
        step: How many simulator steps the branch had taken by then.
        position: Its place on the branch's timeline. 0 is the start, and each simulator step or
            direct write adds one.
        object: The name of what was grasped, released, dropped, missed, hit or knocked over.
        text: The event in words, such as "picked up milk_1".
    """

    kind: EventKind
    call: int
    step: int
    position: int
    object: str | None
    text: str


class Diagnosis(BaseModel, RichDisplay, frozen=True):
    """Why a branch of an episode failed. `Session.diagnose` and `SavedRun.diagnose` return one.

    Attributes:
        cause: None if the branch is solved. Otherwise `no_motion`, `wrong_object`, `wrong_place`,
            `missed_grasp`, `dropped`, `blocked`, `incomplete` or `unknown`.
        call: The number, from 1, of the call at which it went wrong, or None. That call is
            `trace[call - 1]`, and `fork(at=call - 1)` goes on from just before it.
        summary: One sentence that says what happened.
        goal: Each clause of the goal. It is empty if the robot gives no ground truth.
        events: What happened physically, in order.
        false_claim: Whether the planner said `success`, although the goal never held.
        position: The moment on the branch's timeline that shows the fault best, or None. See
            `PhysicalEvent.position`.
        state: The index of the recorded state at that moment, as `SavedRun.frame` takes it.
    """

    cause: Cause | None
    call: int | None = None
    summary: str
    goal: list[ClauseStatus] = []
    events: list[PhysicalEvent] = []
    false_claim: bool = False
    position: int | None = None
    state: int | None = None

    @property
    def goal_fraction(self) -> float | None:
        """The share of the goal's clauses that hold at the end: 1 if solved, None if unknown."""
        if self.cause is None:
            return 1.0
        return sum(clause.holds for clause in self.goal) / len(self.goal) if self.goal else None

    def __repr__(self) -> str:
        lines = [f"<Diagnosis: {self.cause or 'solved'}> {self.summary}"]
        if self.false_claim:
            lines.append("The planner claimed success.")
        lines += [f"  [{'x' if clause.holds else ' '}] {clause.text}" for clause in self.goal]
        lines += [f"  call {e.call}, step {e.step}: {e.text}" for e in self.events]
        return "\n".join(lines)

    __str__ = __repr__
