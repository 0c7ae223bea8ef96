"""Read a user's BDDL task, and write it out again for LIBERO.

LIBERO's own parser names no line, skips what it does not know, and runs `eval` on angles. So it
only ever gets what `write` makes.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rpent_nb._util.sanitize import printable
from rpent_nb.errors import short_repr, unknown_name_message
from rpent_nb.robots.libero.sexpr import Group, Word, fault, read

MAX_OBJECTS = 40
WORKSPACES = {
    "libero_tabletop_manipulation": ("main_table", "table"),
    "libero_floor_manipulation": ("floor", "floor"),
    "libero_coffee_table_manipulation": ("coffee_table", "coffee_table"),
    "libero_kitchen_tabletop_manipulation": ("kitchen_table", "kitchen_table"),
    "libero_living_room_tabletop_manipulation": ("living_room_table", "living_room_table"),
    "libero_study_tabletop_manipulation": ("study_table", "study_table"),
}
"""The name and the kind of each problem's table or floor."""

_REQUIRED = ("problem", ":language", ":init", ":goal")
_OPTIONAL = (":domain", ":requirements", ":regions", ":fixtures", ":objects", ":obj_of_interest")
_SIZES = {":ranges": 4, ":yaw_rotation": 2, ":rgba": 4}
_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")
_PI = re.compile(r"(?P<sign>-?)((?P<times>[\d.]+)\*)?(np\.)?pi(/(?P<over>[\d.]+))?")
_LARGEST = 100

Clause = list[Word]


@dataclass(frozen=True)
class Region:
    """A rectangle of the table, or a site of an object. Clauses call it `target_name`."""

    name: Word
    target: Word
    numbers: dict[str, list[list[float]]]


@dataclass(frozen=True)
class Problem:
    """A task. `fixtures` and `objects` give each name's kind; the table is in neither."""

    name: str
    instruction: str
    regions: dict[str, Region]
    fixtures: dict[Word, Word]
    objects: dict[Word, Word]
    init: list[Clause]
    goal: list[Clause]

    @property
    def workspace(self) -> str:
        """The name of the table or floor."""
        return WORKSPACES[self.name][0]


def parse(text: str) -> Problem:
    """Raises `UsageError`, which names the line, if the form is wrong."""
    sections = _sections(read(text))
    name = sections["problem"].words()[-1]
    if name not in WORKSPACES:
        raise fault(name, unknown_name_message("problem", name, WORKSPACES))
    if not (instruction := printable(" ".join(sections[":language"].words(1)))):
        raise fault(sections[":language"], "The instruction is missing.")
    (table, kind), empty = WORKSPACES[name], Group(1)
    fixtures, objects = (_things(sections.get(key, empty)) for key in (":fixtures", ":objects"))
    for thing in [*fixtures, *objects]:
        is_table = thing == table and fixtures.get(thing) == kind
        if not is_table and (table in thing or fixtures.get(thing) == kind):
            raise fault(thing, f"{thing} is too like the fixture `{table} - {kind}`.")
    for thing in filter(fixtures.__contains__, objects):
        raise fault(thing, f"{thing} is both a fixture and an object.")
    fixtures = {thing: of for thing, of in fixtures.items() if thing != table}
    if (count := len(fixtures) + len(objects)) > MAX_OBJECTS:
        raise fault(name, f"The task has {count} objects; the limit is {MAX_OBJECTS}.")
    regions: dict[str, Region] = {}
    for region in map(_region, sections.get(":regions", empty).groups(1)):
        if regions.setdefault(f"{region.target}_{region.name}", region) != region:
            raise fault(region.name, f"{region.target} has two regions named {region.name}.")
    init = [_clause(group) for group in sections[":init"].groups(1)]
    return Problem(name, instruction, regions, fixtures, objects, init, _goal(sections[":goal"]))


def write(problem: Problem) -> str:
    """The text that LIBERO is given."""
    regions = (
        _list(region.name, _list(":target", region.target), *map(_numbers, region.numbers.items()))
        for region in problem.regions.values()
    )
    table, kind = WORKSPACES[problem.name]
    return _list(
        f"define (problem {problem.name}) (:domain robosuite) (:language task)",
        _list(":regions", *regions),
        _list(":fixtures", table, "-", kind, *_by_kind(problem.fixtures)),
        _list(":objects", *_by_kind(problem.objects)),
        _list(":init", *(_list(*clause) for clause in problem.init)),
        _list(":goal", _list("and", *(_list(*clause) for clause in problem.goal))),
    )


def _sections(whole: Group) -> dict[str, Group]:
    if whole.head != "define":
        raise fault(whole, f"The file must begin with (define, not {short_repr(whole.head)}.")
    sections: dict[str, Group] = {}
    for group in whole.groups(1):
        if group.head not in (*_REQUIRED, *_OPTIONAL):
            raise fault(
                group, unknown_name_message("section", group.head, (*_REQUIRED, *_OPTIONAL))
            )
        if sections.setdefault(group.head, group) is not group:
            raise fault(group, f"This is the second ({group.head}.")
    for name in _REQUIRED:
        if name not in sections:
            raise fault(whole, f"The task has no ({name} ...).")
    return sections


def _name(word: Word) -> Word:
    if not _NAME.fullmatch(word):
        raise fault(
            word, f"{short_repr(word)} can't be a name. Use a-z, 0-9 and _, a letter first."
        )
    return word


def _things(section: Group) -> dict[Word, Word]:
    """The kinds, from `name name - kind`."""
    kinds: dict[Word, Word] = {}
    waiting: list[Word] = []
    words = iter(section.words(1))
    for word in words:
        if word != "-":
            if word in kinds or word in waiting:
                raise fault(word, f"{word} is declared twice.")
            waiting.append(_name(word))
        elif not waiting or (kind := next(words, None)) is None:
            raise fault(word, "A - must stand between names and their kind.")
        else:
            kinds, waiting = kinds | dict.fromkeys(waiting, _name(kind)), []
    if waiting:
        raise fault(waiting[0], f"{waiting[0]} has no kind. Write `{waiting[0]} - KIND`.")
    return kinds


def _region(group: Group) -> Region:
    name, target, numbers = _name(group.head), None, {}
    for part in group.groups(1):
        if part.head == ":target" and len(part) == 2:
            target = _name(part.words()[1])
        elif part.head in _SIZES and len(part) == 2:
            (body,) = part.groups(1)
            rows = [body] if part.head == ":rgba" else body.groups()
            numbers[str(part.head)] = [_row(row, part.head) for row in rows]
        elif part.head in (":target", *_SIZES):
            raise fault(part, f"({part.head} takes one item, not {len(part) - 1}.")
        else:
            raise fault(part, unknown_name_message("attribute", part.head, (":target", *_SIZES)))
    if target is None:
        raise fault(group, f"The region {name} has no (:target ...).")
    return Region(name, target, numbers)


def _row(row: Group, attribute: str) -> list[float]:
    values = [_number(word) for word in row.words()]
    if len(values) != _SIZES[attribute]:
        raise fault(row, f"{attribute} takes {_SIZES[attribute]} numbers, not {len(values)}.")
    if attribute == ":ranges" and (values[0] > values[2] or values[1] > values[3]):
        raise fault(row, "A range is (x_min y_min x_max y_max), and a minimum is over its maximum.")
    return values


def _number(word: Word) -> float:
    try:
        if angle := _PI.fullmatch(word):
            times, over = (float(angle[part] or 1) for part in ("times", "over"))
            value = (-1 if angle["sign"] else 1) * times * math.pi / over
        else:
            value = float(word)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not abs(value) <= _LARGEST:
        raise fault(
            word, f"{short_repr(word)} is no number from -{_LARGEST} to {_LARGEST}, nor pi/2."
        )
    return value


def _clause(group: Group) -> Clause:
    if group.head in ("and", "or", "not"):
        raise fault(group, f"LIBERO has no ({group.head} here. A goal is one (And of clauses.")
    return group.words()


def _goal(section: Group) -> list[Clause]:
    groups = section.groups(1)
    if len(groups) == 1 and groups[0].head == "and":
        groups = groups[0].groups(1)
    if not groups:
        raise fault(section, "The goal is empty.")
    return [_clause(group) for group in groups]


def _list(*items: str) -> str:
    return f"({' '.join(items)})"


def _numbers(attribute: tuple[str, list[list[float]]]) -> str:
    name, rows = attribute[0], [_list(*map(repr, row)) for row in attribute[1]]
    return _list(name, rows[0] if name == ":rgba" else _list(*rows))


def _by_kind(things: dict[Word, Word]) -> Iterable[str]:
    """LIBERO keeps only the last line of each kind."""
    for kind in dict.fromkeys(things.values()):
        yield f"{' '.join(name for name, of in things.items() if of == kind)} - {kind}"
