"""Where new runs, and what is made from a saved run, go when the user names no place."""

import os
from pathlib import Path

from rpent_nb.config.example_runs import example_runs
from rpent_nb.record.writer import SWEEP, VIDEO

RUNS = "runs"
"""The folder, in the working directory, that holds runs and sweeps by default."""
EPISODES = "episodes"
"""The folder of a sweep's directory that holds its run directories."""


def copy_location(run: Path, name: str) -> Path:
    """Return where a reopened run's copy goes. If that is taken, its numbered siblings are tried.

    It is beside the run, unless the run is part of a sweep or of this package, or its folder is
    read-only. Then it is `name` under `runs/`.
    """
    resolved = run.resolve()
    if _must_stay_unchanged(run) or not os.access(resolved.parent, os.W_OK):
        return _runs_folder(run) / name
    return resolved


def video_location(run: Path) -> Path:
    """Return where a saved run's video goes: in the run, or else as for `copy_location`.

    Raises:
        OSError: If `runs/` is needed, and can't be made.
    """
    if not _must_stay_unchanged(run) and os.access(run, os.W_OK):
        return run / VIDEO
    parts: tuple[str, ...] = (run.resolve().name,)
    if found := _find_sweep(run):
        sweep, within = found
        parts = (sweep.name, *within.parts)
    folder = _runs_folder(run)
    folder.mkdir(exist_ok=True)
    return folder / f"{'-'.join(parts)}{Path(VIDEO).suffix}"


def rollouts_location(run: Path, name: str) -> Path:
    """Return where a saved run's rollouts go: `name` under `runs/`, unless that is in the run."""
    folder, resolved = _runs_folder(run), run.resolve()
    return (resolved.parent if folder.resolve().is_relative_to(resolved) else folder) / name


def _must_stay_unchanged(run: Path) -> bool:
    examples = (example.resolve() for example in example_runs().values())
    return _find_sweep(run) is not None or run.resolve() in examples


def _find_sweep(run: Path) -> tuple[Path, Path] | None:
    """Return the sweep that holds a run, and the run's path within its episodes, or else None."""
    # A link may lead into a sweep, or a sweep's own folders may be links to another disk.
    for path in (run.resolve(), Path(os.path.abspath(run))):
        for folder in path.parents:
            if folder.name == EPISODES and os.path.exists(folder.parent / SWEEP):
                return folder.parent.resolve(), path.relative_to(folder)
    return None


def _runs_folder(run: Path) -> Path:
    """Return `runs/`, or a folder beside the run's sweep if `runs/` would be inside that sweep."""
    folder = Path(RUNS).absolute()
    if found := _find_sweep(run):
        sweep, _ = found
        if folder.resolve().is_relative_to(sweep):
            return sweep.with_name(f"{sweep.name}-reopened")
    return folder
