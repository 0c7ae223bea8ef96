"""The `flash` planner: replays a recorded plan, with no language model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.task_lookup import custom_suite_name
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash import plan_store
from rpent_nb.planners.flash.replay import PlanExecutor
from rpent_nb.planners.flash.tool_client import ToolClient
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle
from rpent_nb.session.saved_run import SavedRun

__all__ = ["FlashPlanner"]


class FlashPlanner(Planner):
    """Finds a plan's anchors in the scene, and follows them.

    Its static methods are how `rpent_nb.plans` reaches this package.
    """

    reads = frozenset({"plan"})
    find_plan, read_plan = staticmethod(plan_store.find), staticmethod(plan_store.read)

    def check(self, options: Options) -> None:
        if options.policy_mode != "tools":
            raise UsageError("The flash planner writes no code. Give --policy-mode tools.")
        if options.no_images and options.perception != "sim":
            raise UsageError("The flash planner finds objects by colour. Leave out --no-images.")
        suite = custom_suite_name(options.bddl) if options.bddl else options.suite or ""
        path = options.plan or plan_store.find(suite, options.task, options.memory_dir)
        self._plan, name = plan_store.read(path), files.relative_to_cwd(path)
        if not options.plan and self._plan.robot != options.robot:
            raise UsageError(f"{name} is for --robot {self._plan.robot}. To try it, give --plan.")
        tools = tool_table(robot_registry.make(options.robot), options)
        if self._plan.anchors and "locate" not in tools:
            raise UsageError(f"{name} needs locate, to find its objects.")
        self._plan.check_calls(tools, name)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        toolkit.report_source("plan", self._plan.to_text())
        calls = ToolClient(lambda *call: toolkit.dispatch_raw(*call).data, prompt_bundle.history)
        hand, home = toolkit.observe().data, toolkit.observe(0).data["hand_xyz"]
        solved, summary = PlanExecutor(self._plan, calls, hand, home).run()
        toolkit.dispatch("finish", status="success" if solved else "failure", summary=summary)

    @staticmethod
    def record_plan(saved: SavedRun, memory_dir: Path, author: str | None, force: bool) -> Path:
        """Record a solved run's plan into a memory, and return the plan's path."""
        from rpent_nb.planners.flash.recording.record import record

        path = plan_store.path_for_new_plan(memory_dir, saved.task.suite, saved.task.index, force)
        return plan_store.write(record(saved, author), path)

    @staticmethod
    def import_plans(sources: Sequence[Path], memory_dir: Path, force: bool) -> Iterator[Path]:
        """Convert RPent's plans into a memory. All are read before any is written."""
        from rpent_nb.planners.flash.recording.rpent_import import RpentPlanImporter

        jobs: dict[Path, RpentPlanImporter] = {}
        for source in (one for given in sources for one in plan_store.rpent_plans(given)):
            job = RpentPlanImporter(source)
            if (
                path := plan_store.path_for_new_plan(memory_dir, job.suite, job.task, force)
            ) in jobs:
                name = files.relative_to_cwd(source)
                raise UsageError(f"{name} is the second plan for {job.suite} task {job.task}.")
            jobs[path] = job
        for path, job in jobs.items():
            yield plan_store.write(job.convert(), path)
