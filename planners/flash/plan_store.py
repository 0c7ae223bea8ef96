"""Where plans are kept."""

from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import Plan

BUNDLED = Path(__file__).with_name("plans")
RPENT_SUFFIX = "_plan.json"


def place(folder: Path, suite: str, task: int) -> Path:
    """Where a folder of plans keeps a task's."""
    return folder / suite.lower() / f"{task}.json"


def find(suite: str, task: int, memory_dir: Path | None) -> Path:
    """A task's plan: the memory's, else the bundled one."""
    folders = [memory_dir / "flash", BUNDLED] if memory_dir else [BUNDLED]
    for folder in folders:
        if (path := place(folder, suite, task)).exists():
            return path
        if (theirs := folder / f"{suite.removeprefix('libero_')}_t{task}{RPENT_SUFFIX}").exists():
            raise _not_imported(theirs, memory_dir)
    suites = sorted({path.parent.name for folder in folders for path in folder.glob("*/*.json")})
    raise UsageError(
        f"No plan for {suite} task {task}. There are plans in: {', '.join(suites)}. "
        "Make one from a solved run with rpent flash record."
    )


def read(path: Path) -> Plan:
    """Load a plan file. Raises `UsageError` for a bad one."""
    theirs = path.with_name(f"{path.name.removesuffix(RPENT_SUFFIX)}_anchors.json")
    if theirs.exists():
        raise _not_imported(path, None)
    return Plan.read(path)


def rpent_plans(source: Path) -> list[Path]:
    """The file itself, or RPent's plans in a folder or in its `flash/`."""
    if not source.is_dir():
        return [source]
    paths = (*source.glob("*"), *source.glob("flash/*"))
    if not (found := sorted(path for path in paths if path.name.lower().endswith(RPENT_SUFFIX))):
        raise UsageError(
            f"{files.relative_to_cwd(source)} has no file that ends in {RPENT_SUFFIX}."
        )
    return found


def path_for_new_plan(memory_dir: Path, suite: str, task: int, replace: bool) -> Path:
    """Where a new plan goes in a memory. One that is there is kept, unless it is to be replaced."""
    path = place(memory_dir / "flash", suite, task)
    if path.exists() and not replace:
        raise UsageError(
            f"{files.relative_to_cwd(path)} exists already. Give --force to replace it."
        )
    return path


def write(plan: Plan, path: Path) -> Path:
    """Write a plan, and return its path."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path, plan.to_text().encode())
    except OSError as error:
        raise UsageError(f"Can't write {path}: {error.strerror}.") from error
    return path


def _not_imported(path: Path, memory_dir: Path | None) -> UsageError:
    flag = f" --memory-dir {files.relative_to_cwd(memory_dir)}" if memory_dir else ""
    name = files.relative_to_cwd(path)
    return UsageError(f"{name} is in RPent's format. Convert it: rpent flash import {name}{flag}")
