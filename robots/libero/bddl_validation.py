"""Reject a custom task that LIBERO would crash on, and warn of the slips that it passes over."""

from pathlib import Path
from typing import Any

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.versions import version
from rpent_nb.errors import format_error, unknown_name_message
from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.bddl import INIT_PREDICATES, JOINT_PREDICATES, Clause, Problem, write
from rpent_nb.robots.libero.bddl_regions import Region, is_reversed
from rpent_nb.robots.libero.sexpr import Word, error_at

_GOAL_PREDICATES = {**INIT_PREDICATES, "up": 1}


def check(problem: Problem) -> None:
    """Check a task's names, placements and object models, and warn of its slips.

    The models need a slow import of LIBERO, so a task that has passed is remembered in the cache.

    Raises:
        UsageError: If the task is invalid. The message names the line.
    """
    check_names(problem)
    cache = DiskCache()
    key = content_hash(write(problem), version(package.DISTRIBUTION), Path(__file__).read_bytes())
    is_stock = not package.customizations(None)  # A user's objects may differ the next time.
    if not is_stock or cache.get(key) is None:
        slips_before = problem.slips.messages
        with problem.slips.added_to_errors():
            _check_models(problem)
        has_slips = problem.slips.messages != slips_before  # They must be found again.
        if is_stock and not has_slips:
            cache.put([(key, b"")])
    problem.slips.warn()


def check_names(problem: Problem) -> None:
    """Run the checks that need no import of LIBERO: regions, clauses and placements.

    Raises:
        UsageError: If the task is invalid. The message names the line.
    """
    with problem.slips.added_to_errors():
        for name, region in problem.regions.items():
            _check_region(problem, name, region)
        for clause in problem.init:
            if clause[0] not in JOINT_PREDICATES or _is_defined(problem, clause[-1]):
                _check_clause(problem, clause, INIT_PREDICATES)
            else:
                target = problem.regions[clause[-1]].target
                problem.slips.add(clause[0], f"{target} is not declared. The clause has no effect.")
            if clause[0] == "in" and problem.regions[clause[2]].target in problem.surfaces:
                raise error_at(clause[0], f"{_in_needs_region(clause)} Use (on.")
        for clause in problem.goal:
            _check_clause(problem, clause, _GOAL_PREDICATES)
            _check_goal_region(problem, clause)
        _check_placements(problem)


def _check_region(problem: Problem, name: str, region: Region) -> None:
    on_table, ranges = region.target in problem.surfaces, region.numbers.get(":ranges", [])
    if on_table and not ranges:
        raise error_at(region.name, f"The region {region.name} has no (:ranges ...).")
    # LIBERO takes any region whose name has the table's in it for a rectangle on the table.
    is_rectangle = problem.workspace in name
    if is_rectangle and not on_table:
        raise error_at(region.name, f"Only its own regions may have {problem.workspace} in them.")
    for index, row in enumerate(ranges):
        if is_reversed(row):
            message = "A range is (x_min y_min x_max y_max), and a minimum is over its maximum."
            if is_rectangle and index == 0:
                raise error_at(region.name, message)
            problem.slips.add(region.name, message)


def _is_defined(problem: Problem, name: str) -> bool:
    """Return false for the name of a region whose target is not declared."""
    region = problem.regions.get(name)
    targets = (*problem.objects, *problem.fixtures, *problem.surfaces)
    return region is None or region.target in targets


def _in_needs_region(clause: Clause) -> str:
    return f"(in takes an object's region, and {clause[2]} is none."


def _check_goal_region(problem: Problem, clause: Clause) -> None:
    region = problem.regions.get(clause[-1])
    if region is None:
        if clause[0] == "in":
            raise error_at(clause[0], f"{_in_needs_region(clause)} Use (on.")
    elif region.target in problem.surfaces:
        if problem.workspace not in clause[-1]:
            raise error_at(
                region.target,
                f"The goal has this region, so its target must be {problem.workspace}.",
            )
        if clause[0] == "in":
            problem.slips.add(clause[0], f"{_in_needs_region(clause)} It may never hold. Use (on.")


def _check_clause(problem: Problem, clause: Clause, predicates: dict[str, int]) -> None:
    predicate, *names = clause
    if predicate not in predicates:
        raise error_at(predicate, unknown_name_message("predicate", predicate, predicates))
    if len(names) != (count := predicates[predicate]):
        raise error_at(predicate, f"({predicate} takes {count} of the names, not {len(names)}.")
    declared = [*problem.objects, *problem.fixtures]
    for index, name in enumerate(names):
        may_be_region = index == 1 or predicate in JOINT_PREDICATES
        if name not in (choices := [*declared, *problem.regions] if may_be_region else declared):
            raise error_at(
                name,
                unknown_name_message(
                    "object or region" if may_be_region else "object", name, choices
                ),
            )
    region = problem.regions.get(names[-1])
    targets = [*declared, *problem.surfaces]
    if region and region.target not in targets:
        raise error_at(region.target, unknown_name_message("object", region.target, targets))
    if predicate in JOINT_PREDICATES and region and region.target in problem.surfaces:
        raise error_at(predicate, f"({predicate} does not apply to {names[0]}.")


def _check_placements(problem: Problem) -> None:
    """Check that no object is placed twice or before its support, and that the goal's are placed.

    LIBERO places what is on the table first, then what is on regions, in regions, and on objects.
    """

    def placement_stage(clause: Clause) -> int:
        if (region := problem.regions.get(clause[2])) is None:
            return 3
        if region.target in problem.surfaces:
            return 0
        return 2 if clause[0] == "in" else 1

    placed = set(problem.surfaces)
    placements = [clause for clause in problem.init if len(clause) == 3]
    for clause in sorted(placements, key=placement_stage):
        _, name, place = clause
        support = problem.regions[place].target if place in problem.regions else place
        if name in placed:
            raise error_at(name, f"{name} is placed twice.")
        if name in problem.fixtures and placement_stage(clause) != 0:
            raise error_at(name, f"The fixture {name} must be on a region of {problem.workspace}.")
        if support not in placed:
            raise error_at(place, f"{support} must be placed before {name} can be.")
        placed.add(name)
    needed = {name for clause in problem.goal for name in clause[1:]}
    needed |= {problem.regions[name].target for name in needed if name in problem.regions}
    for name in [*problem.fixtures, *problem.objects]:
        if name not in placed:
            message = f"{name} has no place. Add (On {name} REGION) to (:init ...)."
            if name in needed:
                raise error_at(name, f"{message} The goal needs it.")
            problem.slips.add(name, f"{message} It starts at the origin, on the floor.")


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
    for clause in problem.init:
        if _is_defined(problem, clause[-1]):
            _check_parts(problem, clause, instances, may_skip=clause[0] in JOINT_PREDICATES)
    for clause in problem.goal:
        _check_parts(problem, clause, instances, may_skip=False)


def _check_parts(
    problem: Problem, clause: Clause, instances: dict[str, Any], *, may_skip: bool
) -> None:
    """Check that the object of a clause has the region and the joint that the clause needs.

    With `may_skip`, a region that is missing or has no joint is only a slip.
    """
    predicate, name = clause[0], clause[-1]
    region = problem.regions.get(name)
    if region and region.target in problem.surfaces:
        return
    instance = instances[region.target if region else name]
    sites = _regions_of(instance)
    joint_ranges = instance.object_properties.get("articulation", {})
    does_not_apply = f"({predicate} does not apply to {name}."
    place: Word
    if region and name not in sites:
        short_names = (site.removeprefix(f"{region.target}_") for site in sites)
        unknown = unknown_name_message("region", region.name, short_names)
        place, message = region.name, f"For {region.target}: {unknown}"
    elif predicate not in JOINT_PREDICATES:
        return
    elif not joint_ranges.get(f"default_{predicate}_ranges"):
        raise error_at(predicate, does_not_apply)
    elif region and not sites[name]:
        place, message = predicate, does_not_apply
    else:
        return
    if not may_skip:
        raise error_at(place, message)
    problem.slips.add(place, f"{message} The clause has no effect.")


def _regions_of(instance: Any) -> dict[str, bool]:
    """Return an object's regions, each with whether it is on a part that has a joint."""
    parts = instance.worldbody.find("body").findall(".//body")
    return {
        site.get("name"): part.find("joint") is not None
        for part in parts
        for site in part.findall("site")
    }
