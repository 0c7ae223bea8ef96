"""The functions through which the core reaches Flash's plans. See `flash_plans.PlanLibrary`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.planners.flash import plan_store
from rpent_nb.planners.flash.plan import Plan
from rpent_nb.planners.flash.rpent import names
from rpent_nb.planners.flash.rpent.audit import require_solved
from rpent_nb.session.saved_run import SavedRun

find_plan = plan_store.find


def read_plan(path: Path) -> Plan:
    """Read a plan file, converting it if it is RPent's. Raises `UsageError` if it is invalid."""
    if not plan_store.is_rpents(path):
        return Plan.read(path)
    from rpent_nb.planners.flash.recording.rpent_import import convert

    return convert(plan_store.read_rpents(path))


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


def record_working_plan(saved: SavedRun, memory_dir: Path) -> Path:
    """Do as `record_plan` does, for an exploration, whose plans nobody looks over.

    Raises:
        UsageError: If the run can't be recorded, or its plan does not solve its own layout.
    """
    from rpent_nb.planners.flash.recording.record import record_and_try
    from rpent_nb.planners.flash.recording.trial import NOT_TRIED

    plan, problem = record_and_try(saved)
    if problem not in (None, NOT_TRIED):
        raise UsageError(f"Its plan {problem}")
    path = plan_store.path_for_new_plan(memory_dir, saved.task.suite, saved.task.index, True)
    plan_store.write(plan, path)
    return path


def import_plans(sources: Sequence[Path], memory_dir: Path, force: bool) -> Iterator[Path]:
    """Convert RPent's plans and recipes into a memory folder. A bad file stops none of the others.

    Of several files for one task, a plan is preferred, and then the recipe of the lowest seed.

    Args:
        sources: RPent's `*_plan.json` and recipe files, or folders of them.
        memory_dir: The memory folder. The plans go under its `flash/`.
        force: Whether to replace existing plans.

    Yields:
        The path of each plan, once it is written.

    Raises:
        UsageError: At the end, with a line for each source that was invalid, was a second plan for
            its task, or would have replaced a plan without `force`.
    """
    problems, found = [], []
    for given in sources:
        try:
            found += names.files_in(given)
        except UsageError as error:
            problems.append(str(error))
    written: dict[Path, Path] = {}  # The source of each new plan.
    for source in sorted(dict.fromkeys(found), key=names.is_recipe):
        try:
            path = _import_one(source, memory_dir, force, written)
        except plan_store.NoMotionsError as error:
            warnings.warn(f"{error} It is skipped.", stacklevel=2)
        except UsageError as error:
            problems.append(str(error))
        else:
            if path:
                written[path] = source
                yield path
    if len(problems) == 1 and not written:
        raise UsageError(problems[0])
    if problems:
        heading = f"Wrote {pluralize(len(written), 'plan')}, and could not import {len(problems)}:"
        raise UsageError("\n  ".join([heading, *problems]))


def import_solved(audit: Path, recipe: Path, memory_dir: Path, force: bool) -> Path:
    """Convert one recipe into a memory folder, and return the plan's path.

    Raises:
        UsageError: Unless the audit says that the recipe's episode was solved, or as for
            `import_plans`.
    """
    from rpent_nb.planners.flash.recording.rpent_import import convert

    require_solved(audit, recipe)
    theirs = plan_store.read_rpents(recipe, audit=audit)
    path = plan_store.path_for_new_plan(memory_dir, theirs.origin.suite, theirs.origin.task, force)
    return plan_store.write(convert(theirs), path)


def _import_one(
    source: Path, memory_dir: Path, force: bool, written: Mapping[Path, Path]
) -> Path | None:
    """Write one file's plan and return its path, or None for a recipe whose task has one now."""
    from rpent_nb.planners.flash.recording.rpent_import import convert

    theirs = plan_store.read_rpents(source)
    _, suite, task, _ = theirs.origin
    if earlier := written.get(plan_store.plan_path(memory_dir / "flash", suite, task)):
        message = f"{theirs.name} is the second plan for {suite} task {task}."
        if names.is_plan(source):
            raise UsageError(message)
        if names.is_recipe(earlier):  # RPent's plan was made from its recipe, so that is no loss.
            warnings.warn(f"{message} It is skipped.", stacklevel=2)
        return None
    path = plan_store.path_for_new_plan(memory_dir, suite, task, force)
    return plan_store.write(convert(theirs), path)
