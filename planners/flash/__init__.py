"""The `flash` planner: replays a recorded plan, with no language model."""

from pathlib import Path

from rpent_nb import files, registry
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.options import Options
from rpent_nb.planner import Planner
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.flash import plan as plans
from rpent_nb.planners.flash.calls import Calls
from rpent_nb.planners.flash.replay import Replay
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.tool_table import tool_table

__all__ = ["FlashPlanner"]


class FlashPlanner(Planner):
    """Finds a plan's anchors in the scene, and follows them."""

    reads = frozenset({"plan"})

    def check(self, options: Options) -> None:
        if options.policy_mode != "tools":
            raise UsageError("The flash planner writes no code. Give --policy-mode tools.")
        tools = tool_table(registry.robots.make(options.robot), options)
        if options.no_images and options.perception != "sim":
            raise UsageError("The flash planner finds objects by colour. Leave out --no-images.")
        path = plans.find(options)
        self._plan = plans.Plan.read(path)
        for index, step in enumerate(self._plan.steps):
            target = {name: list(offset) for name, offset in step.offsets.items()}
            try:
                tools[step.tool][1].validate({**step.arguments, **target})
            except ToolError as error:
                message = f"{files.shown(path)} is not a valid plan: steps[{index}]: {error}"
                raise UsageError(message) from None

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        toolkit.report_source("plan", self._plan.to_text())
        calls = Calls(lambda *call: toolkit.dispatch_raw(*call).data, prompt_bundle.history)
        hand, home = toolkit.observe().data, toolkit.observe(0).data["hand_xyz"]
        solved, summary = Replay(self._plan, calls, hand, home).run()
        toolkit.dispatch("finish", status="success" if solved else "failure", summary=summary)

    @staticmethod
    def record(directory: Path, memory_dir: Path, author: str | None, replace: bool) -> Path:
        """Record a solved run's plan into a memory folder, and return the plan's path."""
        from rpent_nb.planners.flash.record import record
        from rpent_nb.saved import load

        saved = load(directory)
        path = plans.place(memory_dir / "flash", saved.task.suite, saved.task.index)
        if path.exists() and not replace:
            raise UsageError(f"{path} exists already. Give --force to replace it.")
        text = record(saved, author).to_text()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(path, text.encode())
        except OSError as error:
            raise UsageError(f"Can't write {path}: {error.strerror}.") from error
        return path
