"""Record, import and open the plans of the `flash` planner."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from rpent_nb._util.display import RichDisplay
from rpent_nb._util.plugins import load_hook
from rpent_nb.env.task_lookup import canonical_suite
from rpent_nb.errors import UsageError

if TYPE_CHECKING:
    from rpent_nb.session.saved_run import SavedRun

PathName = str | os.PathLike[str]

MEMORY_DIR = "memory"
"""The memory folder that a new plan is written to by default."""


@dataclass(frozen=True)
class PlanItem:
    """An anchor or a step of a plan, prepared for display.

    Attributes:
        text: What it is.
        note: A remark on it.
        xy: Its position seen from above, or None if it has none.
    """

    text: str
    note: str
    xy: tuple[float, float] | None


@dataclass(frozen=True, repr=False)
class PlanSummary(RichDisplay):
    """A plan prepared for display: a title, a remark, and its anchors and steps."""

    title: str
    note: str
    anchors: Sequence[PlanItem]
    steps: Sequence[PlanItem]

    def __repr__(self) -> str:
        anchors = (f"    {anchor.text}: {anchor.note}" for anchor in self.anchors)
        steps = (f"{n:3} {step.text}  {step.note}".rstrip() for n, step in enumerate(self.steps, 1))
        return "\n".join([f"<Plan to {self.title}: {self.note}>", *anchors, *steps])


class PlanLibrary(Protocol):
    """What the core asks of Flash's plans. `rpent_nb.planners.flash.plan_library` implements it."""

    def record_working_plan(self, saved: SavedRun, memory_dir: Path) -> Path:
        """Write a solved run's plan only if it solves that run's layout, and return its path."""

    def find_plan(self, suite: str, task: int, memory_dir: Path | None) -> Path:
        """Return the path of the plan that `flash` would use for a task."""

    def read_plan(self, path: Path) -> Any:
        """Read a plan file."""

    def record_plan(
        self, saved: SavedRun, memory_dir: Path, author: str | None, force: bool
    ) -> Path:
        """Write a solved run's plan into a memory, and return its path."""

    def import_plans(
        self, sources: Sequence[Path], memory_dir: Path, force: bool
    ) -> Iterator[Path]:
        """Convert RPent's plans and recipes into a memory, and yield each new path."""

    def import_solved(self, audit: Path, recipe: Path, memory_dir: Path, force: bool) -> Path:
        """Convert a recipe whose audit says that it solved its task, and return the new path."""


def record_plan(
    saved: SavedRun, memory_dir: PathName | None, author: str | None, force: bool
) -> Path:
    """Write a solved run's plan. See `SavedRun.record_plan`."""
    options = saved.result.options
    # A memory that was fetched is the cache's copy, and is never written to.
    own_memory = None if options.get("memory_repo") else options.get("memory_dir")
    folder = memory_dir or own_memory or MEMORY_DIR
    return _plan_library().record_plan(saved, _path(folder), author, force)


def record_working_plan(saved: SavedRun, memory_dir: Path) -> Path:
    """Write a solved run's plan. Raises `UsageError` if it has none that solves its own layout."""
    return _plan_library().record_working_plan(saved, memory_dir)


def has_plan(suite: str, task: int, memory_dir: PathName | None) -> bool:
    """Return whether `flash` has a plan for a task, bundled or in a memory folder."""
    try:
        _plan_library().find_plan(suite, task, _path(memory_dir) if memory_dir else None)
    except UsageError:
        return False
    return True


def import_plans(
    *sources: PathName, memory_dir: PathName = MEMORY_DIR, force: bool = False
) -> list[Path]:
    """Convert RPent's plans and recipes into plans for the `flash` planner.

    Args:
        *sources: Files named `*_plan.json`, `recipe_*.jsonl` or `*_recipe.jsonl`, or folders that
            hold them at any depth. Each plan's `*_anchors.json` must lie beside it.
        memory_dir: The memory folder to write to.
        force: Whether to replace plans that the memory already has for those tasks.

    Returns:
        The paths of the new files.

    Raises:
        UsageError: Once all the others are written, if a source is invalid, two plans are for the
            same task, or a plan exists and `force` is False. It has a line for each.
    """
    return list(importing(sources, memory_dir, force))


def importing(sources: Sequence[PathName], memory_dir: PathName, force: bool) -> Iterator[Path]:
    """Do as `import_plans` does, but yield each path as soon as its plan is written."""
    paths = [_path(source) for source in sources]
    return _plan_library().import_plans(paths, _path(memory_dir), force)


def import_solved(audit: PathName, recipe: PathName, memory_dir: PathName, force: bool) -> Path:
    """Import one recipe, if its audit says that it solved its task. Return the plan's path."""
    return _plan_library().import_solved(_path(audit), _path(recipe), _path(memory_dir), force)


def load_plan(
    path: PathName | None = None,
    *,
    suite: str | None = None,
    task: int = 0,
    memory_dir: PathName | None = None,
) -> Any:
    """Open a plan file, or the plan that `flash` would use for a task.

    Args:
        path: A plan file, or RPent's plan or recipe. Give either this or `suite`.
        suite: The task's suite.
        task: The task's index in the suite.
        memory_dir: A memory folder whose plan is preferred to the one that ships with the package.

    Returns:
        The plan. A notebook draws it as a map of its anchors and steps.

    Raises:
        UsageError: If both or neither of `path` and `suite` are given, or the plan is missing or
            invalid.
    """
    if path is not None and suite is None:
        return _plan_library().read_plan(_path(path))
    if path is None and suite is not None:
        suite = canonical_suite(suite)
        found = _plan_library().find_plan(suite, task, _path(memory_dir) if memory_dir else None)
        return _plan_library().read_plan(found)
    raise UsageError("Give load_plan either a path, or a suite and a task.")


def _plan_library() -> PlanLibrary:
    return load_hook("plan_library")


def _path(name: PathName) -> Path:
    return Path(os.path.expanduser(name)).absolute()
