"""The `oracle` planner, which solves a task from its goal with the robot's own tools.

The robot's `Oracle` reads the ground truth and chooses each call. This planner makes the calls, and
stops at the first that fails.
"""

from pathlib import Path

from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.config.options import Options
from rpent_nb.env.oracle import Oracle, OracleEnding
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import UsageError
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

__all__ = ["OraclePlanner"]

_POINTING_TOOLSET = "objects"


class OraclePlanner(Planner):
    """Makes one call for each step of the goal, with no model. Its result is `privileged`."""

    reads = frozenset()

    def check(self, options: Options) -> None:
        if options.policy_mode != "tools":
            raise UsageError("The oracle planner writes no code. Give --policy-mode tools.")
        toolset = getattr(_new_oracle(options), "toolset", _POINTING_TOOLSET)
        if options.toolset not in (toolset, ALL_TOOLS):
            needed = "that take a pixel" if toolset == _POINTING_TOOLSET else f"of {toolset}"
            raise UsageError(
                f"The oracle planner calls the tools {needed}, which --toolset "
                f"{options.toolset} leaves out. Choose from: {toolset}, {ALL_TOOLS}."
            )

    def is_deterministic(self, options: Options) -> bool:
        return True

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        ending = _follow(_new_oracle(toolkit.options), toolkit)
        status = "success" if ending.solved else "failure"
        toolkit.dispatch("finish", status=status, summary=ending.summary)


def _new_oracle(options: Options) -> Oracle:
    oracle = robot_registry.make(options.robot).oracle()
    if oracle is None:
        raise UsageError(
            f"The robot {options.robot} has no oracle: it can't read its goal or its ground truth. "
            "Choose another planner, or give the robot an oracle() method."
        )
    return oracle


def _follow(oracle: Oracle, toolkit: PlannerToolkit) -> OracleEnding:
    """Make the oracle's calls until it has no more, or one of them fails."""
    while not isinstance(call := toolkit.consult(oracle), OracleEnding):
        toolkit.log(f"Next: {call.purpose}.")
        result = toolkit.dispatch_raw(call.tool, call.arguments)
        if result.error or result.data.get("ok") is False:
            problem = result.error or result.data.get("problem") or "It gave no reason."
            # A tool may reach the goal and still fail afterwards, as when it can't back away.
            solved = bool(result.data.get("success"))
            return OracleEnding(solved, f"Could not {call.purpose}: {problem}")
    return call
