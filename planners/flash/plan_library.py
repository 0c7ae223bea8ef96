"""The functions through which the core reaches Flash's plans. See `flash_plans.PlanLibrary`."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash import plan_store
from rpent_nb.session.saved_run import SavedRun

find_plan = plan_store.find
read_plan = plan_store.read


def record_plan(saved: SavedRun, memory_dir: Path, author: str | None, force: bool) -> Path:
    """Record a solved run's plan into a memory folder, and return the plan's path.

    The plan is first tried on the run's own layout. If it does not solve that, it is saved with a
    warning, and any plan that it replaces is kept beside it.

    Args:
        saved: The solved run.
        memory_dir: The memory folder. The plan goes under its `flash/`.
        author: Who or what chose the calls. By default, all who moved the robot.
        force: Whether to replace the task's existing plan.

    Raises:
        UsageError: If the run can't be recorded, or the plan exists and `force` is false.
    """
    from rpent_nb.planners.flash.recording.record import record_and_try

    path = plan_store.path_for_new_plan(memory_dir, saved.task.suite, saved.task.index, force)
    plan, problem = record_and_try(saved, author)
    if problem and path.exists():
        problem += f" The plan that it replaces is kept as {plan_store.back_up(path).name}."
    plan_store.write(plan, path)
    if problem:
        warnings.warn(f"The new plan {files.relative_to_cwd(path)} {problem}", stacklevel=4)
    return path


def import_plans(sources: Sequence[Path], memory_dir: Path, force: bool) -> Iterator[Path]:
    """Convert RPent's plans into a memory folder. All are read before any is written.

    Args:
        sources: RPent's `*_plan.json` files, or folders of them.
        memory_dir: The memory folder. The plans go under its `flash/`.
        force: Whether to replace existing plans.

    Yields:
        The path of each plan, once it is written.

    Raises:
        UsageError: If a file is invalid, two are for one task, or a plan exists and `force` is
            false.
    """
    from rpent_nb.planners.flash.recording.rpent_import import RpentPlanImporter

    importers: dict[Path, RpentPlanImporter] = {}
    for source in (file for given in sources for file in plan_store.rpent_plans(given)):
        importer = RpentPlanImporter(source)
        if (
            path := plan_store.path_for_new_plan(memory_dir, importer.suite, importer.task, force)
        ) in importers:
            name = files.relative_to_cwd(source)
            raise UsageError(
                f"{name} is the second plan for {importer.suite} task {importer.task}."
            )
        importers[path] = importer
    for path, importer in importers.items():
        yield plan_store.write(importer.convert(), path)
