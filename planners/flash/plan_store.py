"""Find, read and write plan files, in a memory folder or among the bundled plans."""

import itertools
import shutil
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import Plan

BUNDLED = Path(__file__).with_name("plans")
"""The folder of the plans that ship with the package."""
RPENT_SUFFIX = "_plan.json"
"""The end of the name of a plan file in RPent's format."""


def plan_path(folder: Path, suite: str, task: int) -> Path:
    """Return the path that a task's plan has in a folder of plans, whether or not it exists."""
    return folder / suite.lower() / f"{task}.json"


def find(suite: str, task: int, memory_dir: Path | None) -> Path:
    """Return the path of a task's plan: the one in the memory folder, or else the bundled one.

    Raises:
        UsageError: If there is none, or it is still in RPent's format.
    """
    folders = [memory_dir / "flash", BUNDLED] if memory_dir else [BUNDLED]
    for folder in folders:
        if (path := plan_path(folder, suite, task)).exists():
            return path
        if (
            rpent_file := folder / f"{suite.removeprefix('libero_')}_t{task}{RPENT_SUFFIX}"
        ).exists():
            raise _needs_import_error(rpent_file, memory_dir)
    suites = sorted({path.parent.name for folder in folders for path in folder.glob("*/*.json")})
    raise UsageError(
        f"No plan for {suite} task {task}. There are plans in: {', '.join(suites)}. "
        "Make one from a solved run with rpent flash record, or give --planner oracle."
    )


def read(path: Path) -> Plan:
    """Read a plan file.

    Raises:
        UsageError: If the file is not a valid plan, or is in RPent's format.
    """
    rpent_anchors = path.with_name(f"{path.name.removesuffix(RPENT_SUFFIX)}_anchors.json")
    if rpent_anchors.exists():
        raise _needs_import_error(path, None)
    return Plan.read(path)


def rpent_plans(source: Path) -> list[Path]:
    """Return RPent's plan files in a folder and in its `flash/`, or `[source]` for a file.

    Raises:
        UsageError: If the folder has none.
    """
    if not source.is_dir():
        return [source]
    paths = (*source.glob("*"), *source.glob("flash/*"))
    if not (found := sorted(path for path in paths if path.name.lower().endswith(RPENT_SUFFIX))):
        raise UsageError(
            f"{files.relative_to_cwd(source)} has no file that ends in {RPENT_SUFFIX}."
        )
    return found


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


def _needs_import_error(path: Path, memory_dir: Path | None) -> UsageError:
    flag = f" --memory-dir {files.relative_to_cwd(memory_dir)}" if memory_dir else ""
    name = files.relative_to_cwd(path)
    return UsageError(f"{name} is in RPent's format. Convert it: rpent flash import {name}{flag}")
