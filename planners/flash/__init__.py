"""The `flash` planner, which replays a recorded plan with no language model.

A plan is a list of tool calls whose targets are offsets from anchors: objects that the cameras find
again in each new layout. Replay reads no ground-truth pose or mask, but it does read the success
flag. Making a plan needs ground truth, and is done in `recording`.
"""

from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.config.options import ENDPOINTS, Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.task_lookup import custom_suite_name
from rpent_nb.episode.tool_table import outside_toolset, tool_table
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash import plan_library, plan_store
from rpent_nb.planners.flash.plan import Plan
from rpent_nb.planners.flash.replay import PlanExecutor
from rpent_nb.planners.flash.rpent.calls import RpentPlan
from rpent_nb.planners.flash.rpent.names import Origin
from rpent_nb.planners.flash.tool_client import ToolClient
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

__all__ = ["FlashPlanner"]


class FlashPlanner(Planner):
    """Locates a plan's anchors in the scene, and replays its steps relative to them."""

    reads = frozenset({"plan"})
    _rpents: RpentPlan | None = None  # The file of RPent's that is still to be converted.

    # Released API. The core calls `plan_library` directly.
    find_plan = staticmethod(plan_library.find_plan)
    read_plan = staticmethod(plan_library.read_plan)
    record_plan = staticmethod(plan_library.record_plan)
    import_plans = staticmethod(plan_library.import_plans)

    def check(self, options: Options) -> None:
        if options.policy_mode != "tools":
            raise UsageError("The flash planner writes no code. Give --policy-mode tools.")
        if options.no_images and options.perception != "sim":
            raise UsageError("The flash planner finds objects by colour. Leave out --no-images.")
        suite = custom_suite_name(options.bddl) if options.bddl else options.suite or ""
        path = options.plan or plan_store.find(suite, options.task, options.memory_dir)
        if plan_store.is_rpents(path):
            this_episode = Origin(options.robot, suite, options.task, options.seed)
            self._rpents = plan_store.read_rpents(path, this_episode)
            self._plan = self._rpents.unanchored()
        else:
            self._rpents, self._plan = None, Plan.read(path)
        name = files.relative_to_cwd(path)
        if not options.plan and self._plan.robot != options.robot:
            raise UsageError(f"{name} is for --robot {self._plan.robot}. To try it, give --plan.")
        robot = robot_registry.make(options.robot)
        if outside := outside_toolset(robot, options) & {step.tool for step in self._plan.steps}:
            raise UsageError(
                f"{name} calls {', '.join(sorted(outside))}, which --toolset {options.toolset} "
                f"leaves out. Give --toolset {ALL_TOOLS}."
            )
        tools = tool_table(robot, options)
        has_anchors = self._rpents.attachments if self._rpents else self._plan.anchors
        if has_anchors and "locate" not in tools:
            raise UsageError(f"{name} needs locate, to find its objects.")
        self._plan.check_calls(tools, name)

    def warm_up(self) -> None:
        # This loads a scene, which `check` must not: a sweep's driver checks every episode.
        if self._rpents:
            from rpent_nb.planners.flash.recording.rpent_import import convert_once

            self._plan, self._rpents = convert_once(self._rpents), None

    def is_deterministic(self, options: Options) -> bool:
        return not any(getattr(options, name) for name in ("vla", *ENDPOINTS))  # Those may sample.

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        toolkit.report_source("plan", self._plan.to_text())
        source = self._plan.source
        toolkit.report_plan(author=source.author, seed=source.seed, privileged=source.privileged)
        client = ToolClient(lambda *call: toolkit.dispatch_raw(*call).data, prompt_bundle.history)
        status = toolkit.observe().data
        home = toolkit.observe(0).data["hand_xyz"]
        solved, summary = PlanExecutor(self._plan, client, status, home).run()
        toolkit.dispatch("finish", status="success" if solved else "failure", summary=summary)
