"""Recognise RPent's files by their names, and find them in folders."""

import re
from pathlib import Path
from typing import NamedTuple

from rpent_nb._util import files
from rpent_nb.errors import UsageError

PLAN_SUFFIX = "_plan.json"
RECIPE_SUFFIX = ".jsonl"

_RECIPE = re.compile(r"recipe_(.+)\.jsonl|(.+)_recipe\.jsonl", re.IGNORECASE)
_LIBERO_TAG = re.compile(
    r"(?:libero_)?((?:10|90|goal|object|spatial)(?:_[a-z]+)?)_t(\d{1,3})(?:_s(\d{1,6}))?"
)
_KITCHEN_TAG = re.compile(
    r"([a-z][a-z0-9]*)(?:_(?:target|pretrain|all))?_s(\d{1,6})", re.IGNORECASE
)
_UNPUBLISHED = re.compile(r"[._].*|attempts")  # The folders of drafts and of failed attempts.


class Origin(NamedTuple):
    """The episode that a file of RPent's was made on. `seed` is None if the file does not say."""

    robot: str
    suite: str
    task: int
    seed: int | None


def origin_of(tag: str) -> Origin | None:
    """Parse RPent's name for an episode, such as `object_swap_t2_s0` or `OpenDrawer_s0`."""
    if match := _LIBERO_TAG.fullmatch(tag.lower()):
        suite, task, seed = match.groups()
        return Origin("libero", f"libero_{suite}", int(task), int(seed) if seed else None)
    if match := _KITCHEN_TAG.fullmatch(tag):
        return Origin("robocasa", match[1], 0, int(match[2]))
    return None


def recipe_tag(path: Path) -> str:
    """Return the episode's name within that of a recipe file, or else empty text."""
    match = _RECIPE.fullmatch(path.name)
    return match[1] or match[2] if match else ""


def is_recipe(path: Path) -> bool:
    """Return whether a file is to be read as a recipe."""
    return path.suffix.lower() == RECIPE_SUFFIX


def anchors_path(plan: Path) -> Path:
    """Return the path of the `*_anchors.json` that goes with a `*_plan.json`."""
    return files.any_case(plan.with_name(f"{plan.name[: -len(PLAN_SUFFIX)]}_anchors.json"))


def is_plan(path: Path) -> bool:
    """Return whether a file is named like RPent's plans."""
    return path.name.lower().endswith(PLAN_SUFFIX)


def files_for(memory_dir: Path, suite: str, task: int) -> list[Path]:
    """Return RPent's plan and recipes for a task in a memory folder, the preferred one first."""
    found = _in_order([*memory_dir.glob("*"), *memory_dir.glob("*/*")], memory_dir)
    return [
        path
        for path in found
        if (origin := origin_of(_tag(path)))
        and (origin.suite.lower(), origin.task) == (suite.lower(), task)
    ]


def files_in(source: Path) -> list[Path]:
    """Return the plans and then the recipes at any depth of a folder, or `[source]` for a file.

    Raises:
        UsageError: If the folder has none.
    """
    if not source.is_dir():
        return [source]
    if not (found := _in_order(list(source.rglob("*")), source)):
        raise UsageError(
            f"{files.relative_to_cwd(source)} has no file that ends in {PLAN_SUFFIX} or "
            "_recipe.jsonl, and no recipe_*.jsonl."
        )
    return found


def _tag(path: Path) -> str:
    return path.name[: -len(PLAN_SUFFIX)] if is_plan(path) else recipe_tag(path)


def _in_order(paths: list[Path], root: Path) -> list[Path]:
    """Keep RPent's published files. Plans come first, and then recipes by their seed."""

    def rank(path: Path) -> tuple[bool, int, Path]:
        origin = origin_of(_tag(path))
        return is_recipe(path), (origin.seed or 0) if origin else 0, path

    published = (
        path
        for path in paths
        if _tag(path) and not any(map(_UNPUBLISHED.fullmatch, path.relative_to(root).parts))
    )
    return sorted(published, key=rank)
