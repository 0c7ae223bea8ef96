"""The oracle for RoboCasa's drawers, doors and pick-and-place tasks.

It plans on the kitchen's true model, and acts through the tools that drive and move.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rpent_nb.env.oracle import OracleCall, OracleEnding, OracleQuery

if TYPE_CHECKING:
    from rpent_nb.robots.robocasa.oracle.calls import Calls


class KitchenOracle:
    """Proposes one call after another, and plans again from the true state after each act."""

    toolset = "primitives"

    def __init__(self) -> None:
        self._calls: Iterator[OracleCall] | None = None

    def advise(self, query: OracleQuery) -> OracleCall | OracleEnding:
        if query.episode.success:
            return OracleEnding(True, "RoboCasa's check of success holds.")
        if self._calls is None:
            self._calls = _solve(query)
        try:
            return next(self._calls)
        except StopIteration as ending:
            return OracleEnding(False, ending.value or "RoboCasa's check of success still fails.")


def _solve(query: OracleQuery) -> "Calls":
    # It imports MuJoCo, which `load` must set up first.
    from rpent_nb.robots.robocasa.oracle.goals import solve

    return solve(query.episode.simulator, query.task.suite)
