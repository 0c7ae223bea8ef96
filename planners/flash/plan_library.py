"""The functions through which the core reaches plans: `flash_plans.PlanLibrary`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash import plan_store
from rpent_nb.session.saved_run import SavedRun

find_plan = plan_store.find
read_plan = plan_store.read


def record_plan(saved: SavedRun, memory_dir: Path, author: str | None, force: bool) -> Path:
    """Record a solved run's plan into a memory, and return the plan's path."""
    from rpent_nb.planners.flash.recording.record import record

    path = plan_store.path_for_new_plan(memory_dir, saved.task.suite, saved.task.index, force)
    return plan_store.write(record(saved, author), path)


def import_plans(sources: Sequence[Path], memory_dir: Path, force: bool) -> Iterator[Path]:
    """Convert RPent's plans into a memory. All are read before any is written."""
    from rpent_nb.planners.flash.recording.rpent_import import RpentPlanImporter

    jobs: dict[Path, RpentPlanImporter] = {}
    for source in (one for given in sources for one in plan_store.rpent_plans(given)):
        job = RpentPlanImporter(source)
        if (path := plan_store.path_for_new_plan(memory_dir, job.suite, job.task, force)) in jobs:
            name = files.relative_to_cwd(source)
            raise UsageError(f"{name} is the second plan for {job.suite} task {job.task}.")
        jobs[path] = job
    for path, job in jobs.items():
        yield plan_store.write(job.convert(), path)
