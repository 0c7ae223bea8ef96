"""Read one of RPent's recipes: the calls of a run, one JSON object on each line."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.errors import ToolError, UsageError, short_repr
from rpent_nb.planners.flash.plan import MAX_ANCHORS, MAX_BYTES, POLICIES, Step
from rpent_nb.planners.flash.rpent import calls, names
from rpent_nb.planners.flash.rpent.audit import had_ground_truth
from rpent_nb.planners.flash.rpent.calls import Attachment, Reading, RpentPlan

MAX_CALLS = 1000

_REMARKS = frozenset({"step", "comment", "_comment", "note"})  # Keys that are no arguments.
_FOLLOW_WITHIN_M = 0.2  # RPent's limit for a move that follows an object.
_WORKSPACE_M = 2.0  # A target further than this from the origin is at no object.

_Line = tuple[int, str, dict[str, Any]]
"""A line's number, its action and its arguments."""


def read_recipe(
    path: Path, assumed: names.Origin | None = None, audit: Path | None = None
) -> RpentPlan:
    """Read and check a recipe. If it resets the scene, only its last attempt counts.

    Args:
        path: The file. Its name says which episode it was made on.
        assumed: The episode to assume if the name does not say. The moves then follow no object.
        audit: The episode's audit, if it is not the one beside the recipe.

    Returns:
        The recipe. It has no steps if its author found nothing that works.

    Raises:
        UsageError: If the file can't be read, its episode is unknown, or a line is invalid.
    """
    name = files.relative_to_cwd(path)
    lines = _last_attempt(path, name)
    named = names.origin_of(names.recipe_tag(path))
    if (origin := named or assumed) is None:
        raise UsageError(
            f"The name of {name} does not say its task. Name it like "
            "object_swap_t2_s0_recipe.jsonl, or OpenDrawer_s0_recipe.jsonl for RoboCasa."
        )
    steps = []
    for number, action, given in lines:
        try:
            arguments = calls.as_our_arguments(origin.robot, action, given)
        except ToolError as error:
            raise UsageError(f"{name}, line {number}: {error}") from None
        # A recipe is a log, with its own misses and recoveries, so no step is checked or retried.
        steps.append(Step(tool=action, arguments=arguments, checked=False))
    has_known_layout = named and named.robot == "libero" and named.seed is not None
    attachments = _attachments(steps) if has_known_layout else {}
    author = f"RPent's recipe {path.name}"
    audit = audit or files.any_case(path.with_name(f"{names.recipe_tag(path)}.json"))
    return RpentPlan(name, origin, author, had_ground_truth(audit), steps, attachments)


def has_motions(path: Path) -> bool:
    """Return whether a recipe moves the robot at all. Raises `UsageError` if it is damaged."""
    return bool(_last_attempt(path, files.relative_to_cwd(path)))


def _last_attempt(path: Path, name: str) -> list[_Line]:
    attempts: list[list[_Line]] = [[]]
    for number, action, arguments in _lines(path, name):
        if action == "reset":
            attempts.append([])
        elif action not in calls.LOOKS:
            attempts[-1].append((number, action, arguments))
        if len(attempts[-1]) > MAX_CALLS:
            raise UsageError(f"{name}, line {number}: A recipe has at most {MAX_CALLS:,} calls.")
    return next((attempt for attempt in reversed(attempts) if attempt), [])


def _lines(path: Path, name: str) -> Iterator[_Line]:
    """Yield each call of a file. Blank lines, and lines with only a remark, are skipped."""
    for number, line in enumerate(files.read_text(path, MAX_BYTES, name).split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = to_jsonable(json.loads(line))
        except (ValueError, RecursionError):
            raise UsageError(f"{name}, line {number}: {short_repr(line)} is not JSON.") from None
        if isinstance(entry, dict):
            arguments = {key: value for key, value in entry.items() if key not in _REMARKS}
            if entry and not arguments:
                continue
            if isinstance(action := arguments.pop("action", None), str):
                yield number, action.lower(), arguments
                continue
        raise UsageError(
            f"{name}, line {number}: {short_repr(entry)} has no action. The file is damaged, or of "
            'another version: a line must be like {"action": "move_to", "xyz": [0, 0, 0.3]}.'
        )


def _attachments(steps: list[Step]) -> dict[int, Attachment]:
    """Attach each move to the nearest place where the fingers or the policy went to work."""
    targets = {
        index: (xyz[0], xyz[1])
        for index, step in enumerate(steps)
        if (xyz := step.arguments.get("xyz")) and math.hypot(*xyz[:2]) < _WORKSPACE_M
    }
    last_target, places = None, []
    for index, step in enumerate(steps):
        last_target = targets.get(index, last_target)
        if last_target and step.tool in (*POLICIES, "set_gripper", "release"):
            places.append(last_target)
    places = list(dict.fromkeys(places))[: MAX_ANCHORS // 2]
    attachments = {}
    for index, (x, y) in targets.items():
        distance, place = min(
            ((math.dist(one, (x, y)), one) for one in places), default=(1, (0, 0))
        )
        if distance <= _FOLLOW_WITHIN_M:
            reading = Reading(phrase="", median_xy=place)
            attachments[index] = Attachment(reading, (x - place[0], y - place[1]))
    return attachments
