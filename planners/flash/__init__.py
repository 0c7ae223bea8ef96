"""The `flash` planner: replays a recorded plan, with no language model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rpent_nb import files, registry
from rpent_nb.errors import UsageError
from rpent_nb.options import Options
from rpent_nb.planner import Planner
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.flash import shelf
from rpent_nb.planners.flash.calls import Calls
from rpent_nb.planners.flash.replay import Replay
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.saved import SavedRun
from rpent_nb.tasks import own_suite
from rpent_nb.tool_table import tool_table

__all__ = ["FlashPlanner"]


class FlashPlanner(Planner):
    """Finds a plan's anchors in the scene, and follows them.

    Its static methods are how `rpent_nb.plans` reaches this package.
    """

    reads = frozenset({"plan"})
    find_plan, read_plan = staticmethod(shelf.find), staticmethod(shelf.read)

    def check(self, options: Options) -> None:
        if options.policy_mode != "tools":
            raise UsageError("The flash planner writes no code. Give --policy-mode tools.")
        if options.no_images and options.perception != "sim":
            raise UsageError("The flash planner finds objects by colour. Leave out --no-images.")
        suite = own_suite(options.bddl) if options.bddl else options.suite or ""
        path = options.plan or shelf.find(suite, options.task, options.memory_dir)
        self._plan, name = shelf.read(path), files.shown(path)
        if not options.plan and self._plan.robot != options.robot:
            raise UsageError(f"{name} is for --robot {self._plan.robot}. To try it, give --plan.")
        tools = tool_table(registry.robots.make(options.robot), options)
        if self._plan.anchors and "locate" not in tools:
            raise UsageError(f"{name} needs locate, to find its objects.")
        self._plan.check_calls(tools, name)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        toolkit.report_source("plan", self._plan.to_text())
        calls = Calls(lambda *call: toolkit.dispatch_raw(*call).data, prompt_bundle.history)
        hand, home = toolkit.observe().data, toolkit.observe(0).data["hand_xyz"]
        solved, summary = Replay(self._plan, calls, hand, home).run()
        toolkit.dispatch("finish", status="success" if solved else "failure", summary=summary)

    @staticmethod
    def record_plan(saved: SavedRun, memory_dir: Path, author: str | None, force: bool) -> Path:
        """Record a solved run's plan into a memory, and return the plan's path."""
        from rpent_nb.planners.flash.record import record

        path = shelf.vacancy(memory_dir, saved.task.suite, saved.task.index, force)
        return shelf.write(record(saved, author), path)

    @staticmethod
    def import_plans(sources: Sequence[Path], memory_dir: Path, force: bool) -> Iterator[Path]:
        """Convert RPent's plans into a memory. All are read before any is written."""
        from rpent_nb.planners.flash.importing import Import

        jobs: dict[Path, Import] = {}
        for source in (one for given in sources for one in shelf.rpent_plans(given)):
            job = Import(source)
            if (path := shelf.vacancy(memory_dir, job.suite, job.task, force)) in jobs:
                name = files.shown(source)
                raise UsageError(f"{name} is the second plan for {job.suite} task {job.task}.")
            jobs[path] = job
        for path, job in jobs.items():
            yield shelf.write(job.convert(), path)
