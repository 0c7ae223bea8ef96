"""Find, read and write plan files, in a memory folder or among the bundled plans."""

import itertools
import shutil
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import MAX_BYTES, Plan
from rpent_nb.planners.flash.rpent import names
from rpent_nb.planners.flash.rpent.calls import RpentPlan
from rpent_nb.planners.flash.rpent.plan_files import read_plan_files
from rpent_nb.planners.flash.rpent.recipe import has_motions, read_recipe

BUNDLED = Path(__file__).with_name("plans")
"""The folder of the plans that ship with the package."""


class NoMotionsError(UsageError):
    """A file of RPent's is valid but empty, as the recipe of a task that it never solved is."""


def plan_path(folder: Path, suite: str, task: int) -> Path:
    """Return the path that a task's plan has in a folder of plans, whether or not it exists."""
    return folder / suite.lower() / f"{task}.json"


def find(suite: str, task: int, memory_dir: Path | None) -> Path:
    """Return the path of a task's plan.

    In order, that is the memory's own plan, RPent's plan or recipe there, or the bundled plan.

    Raises:
        UsageError: If there is none, or the recipe is damaged.
    """
    folders = [memory_dir / "flash", BUNDLED] if memory_dir else [BUNDLED]
    if memory_dir and not plan_path(memory_dir / "flash", suite, task).exists():
        for path in names.files_for(memory_dir, suite, task):
            if names.is_plan(path) or has_motions(path):
                return path
    for folder in folders:
        if (path := plan_path(folder, suite, task)).exists():
            return path
    suites = sorted({path.parent.name for folder in folders for path in folder.glob("*/*.json")})
    raise UsageError(
        f"No plan for {suite} task {task}. There are plans in: {', '.join(suites)}. "
        "Make one from a solved run with rpent flash record, or give --planner oracle."
    )


def is_rpents(path: Path) -> bool:
    """Return whether a file is RPent's plan or recipe. Raises `UsageError` if it is unreadable."""
    if names.is_plan(path):  # One of ours may have such a name too.
        name = files.relative_to_cwd(path)
        return "steps" not in files.parse_versioned(files.read_text(path, MAX_BYTES), name, None)
    return names.is_recipe(path)


def read_rpents(
    path: Path, assumed: names.Origin | None = None, audit: Path | None = None
) -> RpentPlan:
    """Read RPent's plan or recipe. `assumed` and `audit` are those of `read_recipe`.

    Raises:
        NoMotionsError: If it never moves the robot.
        UsageError: If the file is neither, or is invalid.
    """
    if names.is_recipe(path):
        theirs = read_recipe(path, assumed, audit)
    elif names.is_plan(path):
        theirs = read_plan_files(path)
    else:
        raise UsageError(
            f"{files.relative_to_cwd(path)} is no plan or recipe of RPent's: those end in "
            f"{names.PLAN_SUFFIX} or {names.RECIPE_SUFFIX}."
        )
    if not theirs.steps:
        raise NoMotionsError(f"{theirs.name} holds no call that moves the robot.")
    return theirs


def path_for_new_plan(memory_dir: Path, suite: str, task: int, replace: bool) -> Path:
    """Return the path for a task's new plan in a memory folder.

    Raises:
        UsageError: If a plan is there already, and `replace` is false.
    """
    path = plan_path(memory_dir / "flash", suite, task)
    if path.exists() and not replace:
        raise UsageError(
            f"{files.relative_to_cwd(path)} exists already. Give --force to replace it."
        )
    return path


def write(plan: Plan, path: Path) -> Path:
    """Write a plan atomically, and return its path. Raises `UsageError` if that fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path, plan.to_text().encode())
    except OSError as error:
        raise UsageError(f"Can't write {path}: {error.strerror}.") from error
    return path


def back_up(path: Path) -> Path:
    """Copy a plan to the first free name like `8.old-1.json`. Raises `UsageError` if that fails."""
    names = (path.with_suffix(f".old-{number}.json") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    try:
        return shutil.copyfile(path, copy)
    except OSError as error:
        raise UsageError(f"Can't write {copy}: {error.strerror}.") from error
