"""`PointingOracle`: the `Oracle` of a robot that has the pointing tools."""

from collections.abc import Callable, Sequence

from rpent_nb.env.oracle import OracleCall, OracleEnding, OracleQuery
from rpent_nb.robots.privileged.oracle.pixels import choose_pixel
from rpent_nb.robots.privileged.oracle.situation import GoalClause, SceneFacts
from rpent_nb.robots.privileged.oracle.steps import GoalStep, StepChooser
from rpent_nb.robots.privileged.oracle.targets import PixelTarget

Situation = tuple[Sequence[GoalClause], SceneFacts]
"""The goal's clauses and the facts about the scene, as they are now."""


class PointingOracle:
    """Proposes one call for each step of a goal, and never the same step twice.

    Args:
        read: Reads the goal and the scene. It is called before each step.
    """

    def __init__(self, read: Callable[[OracleQuery], Situation]) -> None:
        self._read = read
        self._done: set[str] = set()
        self._completed: set[str] = set()
        self._began_solved: bool | None = None

    def advise(self, query: OracleQuery) -> OracleCall | OracleEnding:
        """Return the next call, or the ending once the goal is met or a step did not meet it."""
        if self._began_solved is None:
            self._began_solved = query.episode.success
        clauses, facts = self._read(query)
        unmet = [clause.text for clause in clauses if not clause.holds]
        if not unmet:
            return OracleEnding(True, "The goal holds.")
        if query.episode.success and not self._began_solved:
            return OracleEnding(True, "The goal held during the last call.")
        if missed := [text for text in unmet if text in self._completed]:
            return _unmet_ending(missed)
        step = StepChooser(clauses, facts, self._done).next_step()
        if step.purpose in self._done:
            return _unmet_ending(unmet)
        return self._call_for(step, query, facts)

    def _call_for(
        self, step: GoalStep, query: OracleQuery, facts: SceneFacts
    ) -> OracleCall | OracleEnding:
        """Return a step's call, or a `look_at` if its target can't be seen yet."""
        if step.target is None:
            return OracleEnding(False, f"Could not {step.purpose}: the table has no free spot.")
        # A held object hides much from the wrist camera, so its place is looked for beforehand.
        if step.destination and not choose_pixel(query, step.destination, facts.is_unmoved):
            look = self._look(step.destination, f"see the destination, then {step.purpose}")
            if look:
                return look
        if arguments := choose_pixel(query, step.target, facts.is_unmoved):
            self._done.add(step.purpose)
            if step.completes:
                self._completed.add(step.completes)
            return OracleCall(step.tool, arguments, step.purpose)
        unseen = OracleEnding(False, f"Could not {step.purpose}: no camera shows the place.")
        return self._look(step.target, f"see where to {step.purpose}") or unseen

    def _look(self, target: PixelTarget, purpose: str) -> OracleCall | None:
        """Return a `look_at`, or None if one has been made for this purpose."""
        if purpose in self._done:
            return None
        self._done.add(purpose)
        return OracleCall("look_at", {"xyz": target.centre.round(3).tolist()}, purpose)


def _unmet_ending(clauses: Sequence[str]) -> OracleEnding:
    return OracleEnding(False, f"Every call was ok, but the goal is unmet: {', '.join(clauses)}.")
