"""Reject a custom task whose clauses would make LIBERO crash, or be skipped silently."""

from pathlib import Path
from typing import Any

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.versions import version
from rpent_nb.errors import format_error, unknown_name_message
from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.bddl import Clause, Problem, write
from rpent_nb.robots.libero.sexpr import Word, error_at

_JOINT_PREDICATES = ("open", "close", "turnon", "turnoff")
# The predicates allowed in `:init` and in `:goal`, each with its number of arguments.
_INIT_PREDICATES = {"on": 2, "in": 2, **dict.fromkeys(_JOINT_PREDICATES, 1)}
_GOAL_PREDICATES = {**_INIT_PREDICATES, "up": 1}


def check(problem: Problem) -> None:
    """Check a task's names, placements and object models.

    The models need a slow import of LIBERO, so a task that has passed is remembered in the cache.

    Raises:
        UsageError: If the task is invalid. The message names the line.
    """
    check_names(problem)
    cache = DiskCache()
    key = content_hash(write(problem), version(package.DISTRIBUTION), Path(__file__).read_bytes())
    if cache.get(key) is None:
        _check_models(problem)
        cache.put([(key, b"")])


def check_names(problem: Problem) -> None:
    """Run the checks that need no import of LIBERO: regions, clauses and placements.

    Raises:
        UsageError: If the task is invalid. The message names the line.
    """
    for name, region in problem.regions.items():
        if region.target == problem.workspace and not region.numbers.get(":ranges"):
            raise error_at(region.name, f"The region {region.name} has no (:ranges ...).")
        if region.target != problem.workspace and problem.workspace in name:
            raise error_at(
                region.name, f"Only its own regions may have {problem.workspace} in them."
            )
    for clauses, predicates in ((problem.init, _INIT_PREDICATES), (problem.goal, _GOAL_PREDICATES)):
        for clause in clauses:
            _check_clause(problem, clause, predicates)
    _check_placements(problem)


def _check_clause(problem: Problem, clause: Clause, predicates: dict[str, int]) -> None:
    predicate, *names = clause
    if predicate not in predicates:
        raise error_at(predicate, unknown_name_message("predicate", predicate, predicates))
    if len(names) != (count := predicates[predicate]):
        raise error_at(predicate, f"({predicate} takes {count} of the names, not {len(names)}.")
    declared = [*problem.objects, *problem.fixtures]
    for index, name in enumerate(names):
        may_be_region = index == 1 or predicate in _JOINT_PREDICATES
        if name not in (choices := [*declared, *problem.regions] if may_be_region else declared):
            raise error_at(
                name,
                unknown_name_message(
                    "object or region" if may_be_region else "object", name, choices
                ),
            )
    region = problem.regions.get(names[-1])
    targets = [*declared, problem.workspace]
    if region and region.target not in targets:
        raise error_at(region.target, unknown_name_message("object", region.target, targets))
    on_table = region and region.target == problem.workspace
    if predicate == "in" and (on_table or not region):
        raise error_at(predicate, f"(in takes an object's region, and {names[1]} is none. Use (on.")
    if predicate in _JOINT_PREDICATES and on_table:
        raise error_at(predicate, f"({predicate} does not apply to {names[0]}.")


def _check_placements(problem: Problem) -> None:
    """Check that every object is placed exactly once, and after whatever supports it.

    LIBERO places what is on the table first, then what is on regions, in regions, and on objects.
    """

    def placement_stage(clause: Clause) -> int:
        if (region := problem.regions.get(clause[2])) is None:
            return 3
        if region.target == problem.workspace:
            return 0
        return 2 if clause[0] == "in" else 1

    placed = {problem.workspace}
    placements = [clause for clause in problem.init if len(clause) == 3]
    for clause in sorted(placements, key=placement_stage):
        _, name, place = clause
        support = problem.regions[place].target if place in problem.regions else place
        if name in placed:
            raise error_at(name, f"{name} is placed twice.")
        if name in problem.fixtures and placement_stage(clause) != 0:
            raise error_at(name, f"The fixture {name} must be on a region of {problem.workspace}.")
        if place in problem.fixtures:
            raise error_at(place, f"Nothing can start on the fixture {place}, only on its regions.")
        if support not in placed:
            raise error_at(place, f"{support} must be placed before {name} can be.")
        placed.add(name)
    for name in [*problem.fixtures, *problem.objects]:
        if name not in placed:
            raise error_at(name, f"{name} has no place. Add (On {name} REGION) to (:init ...).")


def _check_models(problem: Problem) -> None:
    """Create each object in LIBERO, and check that it has the regions and joints named."""
    kinds = package.object_kinds()
    instances = {}
    for name, kind in (problem.fixtures | problem.objects).items():
        if kind not in kinds:
            raise error_at(kind, unknown_name_message("kind of object", kind, sorted(kinds)))
        role = "a fixture" if name in problem.fixtures else "an object"
        keywords = {"joints": None} if name in problem.fixtures else {}
        try:
            instances[str(name)] = kinds[kind](name=str(name), **keywords)
        except (OSError, TypeError, ValueError) as error:
            raise error_at(
                kind, f"LIBERO can't make {role} of {kind}: {format_error(error)}"
            ) from None
    for predicate, *names in (*problem.init, *problem.goal):
        region = problem.regions.get(names[-1])
        if region and region.target == problem.workspace:
            continue
        instance = instances[region.target if region else names[-1]]
        if region and names[-1] not in (sites := _regions_of(instance)):
            short_names = (site.removeprefix(f"{region.target}_") for site in sites)
            raise error_at(
                region.name,
                f"For {region.target}: {unknown_name_message('region', region.name, short_names)}",
            )
        if predicate in _JOINT_PREDICATES and not _has_joint(
            instance, predicate, names[0], bool(region)
        ):
            raise error_at(predicate, f"({predicate} does not apply to {names[0]}.")


def _regions_of(instance: Any) -> dict[str, bool]:
    """Return an object's regions, each with whether it is on a part that has a joint."""
    parts = instance.worldbody.find("body").findall(".//body")
    return {
        site.get("name"): part.find("joint") is not None
        for part in parts
        for site in part.findall("site")
    }


def _has_joint(instance: Any, predicate: str, name: Word, is_region: bool) -> bool:
    ranges = instance.object_properties.get("articulation", {}).get(f"default_{predicate}_ranges")
    return bool(ranges) and (not is_region or _regions_of(instance)[name])
