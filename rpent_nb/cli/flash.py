"""The commands under `rpent flash`."""

import warnings
from pathlib import Path

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import UsageError


def record(directory: Path, memory_dir: Path, author: str | None, force: bool) -> int:
    """Make a plan from a solved run."""
    from rpent_nb.session.saved_run import load

    path = load(directory).record_plan(memory_dir, author=author, force=force)
    print(f"Wrote {relative_to_cwd(path)}")
    _say_how_to_replay(memory_dir)
    return 0


def import_plans(sources: list[Path], memory_dir: Path, force: bool) -> int:
    """Convert RPent's plans and recipes."""
    from rpent_nb.session import flash_plans

    for path in flash_plans.importing(sources, memory_dir, force):
        print(f"Wrote {relative_to_cwd(path)}", flush=True)
    _say_how_to_replay(memory_dir)
    return 0


def generate(
    audit: Path, recipe: Path, destination: Path, force: bool = False, segments: Path | None = None
) -> int:
    """Convert one solved episode's recipe, with the flags of RPent's generator."""
    from rpent_nb.session import flash_plans

    if destination.name != "flash":
        raise UsageError(
            f"--destination is {destination}. Plans are read from a memory's folder flash/, so "
            f"give one such as {destination / 'flash'}."
        )
    if segments:
        warnings.warn("--segments is ignored: anchors are found in the simulator.", stacklevel=1)
    path = flash_plans.import_solved(audit, recipe, destination.parent, force)
    print(f"Wrote {relative_to_cwd(path)}")
    _say_how_to_replay(destination.parent)
    return 0


def _say_how_to_replay(memory_dir: Path) -> None:
    print(f"Replay with --planner flash --memory-dir {memory_dir}")
