"""The commands under `rpent flash`."""

from pathlib import Path

from rpent_nb._util.files import relative_to_cwd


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


def _say_how_to_replay(memory_dir: Path) -> None:
    print(f"Replay with --planner flash --memory-dir {memory_dir}")
