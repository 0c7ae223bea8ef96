"""Check that a task's clauses make sense, where LIBERO would crash or quietly skip one."""

from pathlib import Path
from typing import Any

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.versions import version
from rpent_nb.errors import format_error, unknown_name_message
from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.bddl import Clause, Problem, write
from rpent_nb.robots.libero.sexpr import Word, fault

_OF_JOINTS = ("open", "close", "turnon", "turnoff")
_AT_THE_START = {"on": 2, "in": 2, **dict.fromkeys(_OF_JOINTS, 1)}
_IN_A_GOAL = {**_AT_THE_START, "up": 1}


def check(problem: Problem) -> None:
    """Raise `UsageError`, which names the line. A task that has passed once is not slow again."""
    check_names(problem)
    cache, recipe = DiskCache(), Path(__file__).read_bytes()
    if (
        cache.get(key := content_hash(write(problem), version(package.DISTRIBUTION), recipe))
        is None
    ):
        _check_models(problem)
        cache.put([(key, b"")])


def check_names(problem: Problem) -> None:
    """The part that needs no import of LIBERO."""
    for name, region in problem.regions.items():
        if region.target == problem.workspace and not region.numbers.get(":ranges"):
            raise fault(region.name, f"The region {region.name} has no (:ranges ...).")
        if region.target != problem.workspace and problem.workspace in name:
            raise fault(region.name, f"Only its own regions may have {problem.workspace} in them.")
    for clauses, predicates in ((problem.init, _AT_THE_START), (problem.goal, _IN_A_GOAL)):
        for clause in clauses:
            _check_clause(problem, clause, predicates)
    _check_placing(problem)


def _check_clause(problem: Problem, clause: Clause, predicates: dict[str, int]) -> None:
    predicate, *names = clause
    if predicate not in predicates:
        raise fault(predicate, unknown_name_message("predicate", predicate, predicates))
    if len(names) != (count := predicates[predicate]):
        raise fault(predicate, f"({predicate} takes {count} of the names, not {len(names)}.")
    things = [*problem.objects, *problem.fixtures]
    for index, name in enumerate(names):
        may_be_region = index == 1 or predicate in _OF_JOINTS
        if name not in (choices := [*things, *problem.regions] if may_be_region else things):
            raise fault(
                name,
                unknown_name_message(
                    "object or region" if may_be_region else "object", name, choices
                ),
            )
    region, hosts = problem.regions.get(names[-1]), [*things, problem.workspace]
    if region and region.target not in hosts:
        raise fault(region.target, unknown_name_message("object", region.target, hosts))
    on_table = region and region.target == problem.workspace
    if predicate == "in" and (on_table or not region):
        raise fault(predicate, f"(in takes an object's region, and {names[1]} is none. Use (on.")
    if predicate in _OF_JOINTS and on_table:
        raise fault(predicate, f"({predicate} does not apply to {names[0]}.")


def _check_placing(problem: Problem) -> None:
    """LIBERO places what is on the table, then on regions, then in them, then on objects."""

    def turn(clause: Clause) -> int:
        if (region := problem.regions.get(clause[2])) is None:
            return 3
        return 0 if region.target == problem.workspace else 1 + (clause[0] == "in")

    placed = {problem.workspace}
    for clause in sorted((one for one in problem.init if len(one) == 3), key=turn):
        _, name, place = clause
        support = problem.regions[place].target if place in problem.regions else place
        if name in placed:
            raise fault(name, f"{name} is placed twice.")
        if name in problem.fixtures and turn(clause):
            raise fault(name, f"The fixture {name} must be on a region of {problem.workspace}.")
        if place in problem.fixtures:
            raise fault(place, f"Nothing can start on the fixture {place}, only on its regions.")
        if support not in placed:
            raise fault(place, f"{support} must be placed before {name} can be.")
        placed.add(name)
    for name in [*problem.fixtures, *problem.objects]:
        if name not in placed:
            raise fault(name, f"{name} has no place. Add (On {name} REGION) to (:init ...).")


def _check_models(problem: Problem) -> None:
    kinds, made = package.object_kinds(), {}
    for name, kind in (problem.fixtures | problem.objects).items():
        if kind not in kinds:
            raise fault(kind, unknown_name_message("kind of object", kind, sorted(kinds)))
        role = "a fixture" if name in problem.fixtures else "an object"
        try:
            made[str(name)] = kinds[kind](
                name=str(name), **{"joints": None} if name in problem.fixtures else {}
            )
        except (OSError, TypeError, ValueError) as error:
            raise fault(
                kind, f"LIBERO can't make {role} of {kind}: {format_error(error)}"
            ) from None
    for predicate, *names in (*problem.init, *problem.goal):
        region = problem.regions.get(names[-1])
        if region and region.target == problem.workspace:
            continue
        thing = made[region.target if region else names[-1]]
        if region and names[-1] not in (sites := _regions_of(thing)):
            own = (site.removeprefix(f"{region.target}_") for site in sites)
            raise fault(
                region.name,
                f"For {region.target}: {unknown_name_message('region', region.name, own)}",
            )
        if predicate in _OF_JOINTS and not _has_joint(thing, predicate, names[0], bool(region)):
            raise fault(predicate, f"({predicate} does not apply to {names[0]}.")


def _regions_of(thing: Any) -> dict[str, bool]:
    """Whether each one is on a part that has a joint."""
    parts = thing.worldbody.find("body").findall(".//body")
    return {
        site.get("name"): part.find("joint") is not None
        for part in parts
        for site in part.findall("site")
    }


def _has_joint(thing: Any, predicate: str, name: Word, is_region: bool) -> bool:
    ranges = thing.object_properties.get("articulation", {}).get(f"default_{predicate}_ranges")
    return bool(ranges) and (not is_region or _regions_of(thing)[name])
