"""The `policy` planner: runs a Python file's `run(robo)` in the sandbox, with no language model."""

from pathlib import Path

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.export.policy_file import read_policy
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle
from rpent_nb.tools.reserved_names import PROGRAM

__all__ = ["PolicyPlanner"]


class PolicyPlanner(Planner):
    """Runs the file given by `--policy` once, then calls `finish` with the outcome."""

    reads = frozenset({"policy"})

    def check(self, options: Options) -> None:
        if options.policy is None:
            raise UsageError("The policy planner needs --policy, a file that defines run(robo).")
        self._code = read_policy(options.policy)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        toolkit.report_source("policy", self._code)
        result = toolkit.dispatch(PROGRAM, code=self._code)
        # If success is hidden, a policy that returns is taken to claim it.
        status = "success" if result.data.get("success", not result.error) else "failure"
        toolkit.dispatch("finish", status=status, summary=result.error or "The policy returned.")
