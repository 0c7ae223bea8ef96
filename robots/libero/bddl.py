"""Parse a custom task in BDDL, LIBERO's task language, and write it out again for LIBERO.

LIBERO's own parser reports no line numbers, skips what it does not know, and runs `eval` on angles.
So it is never given a user's text, only the output of `write`.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rpent_nb._util.sanitize import printable
from rpent_nb.errors import short_repr, unknown_name_message
from rpent_nb.robots.libero.sexpr import Group, Word, error_at, read

MAX_OBJECTS = 40
WORKSPACES = {
    "libero_tabletop_manipulation": ("main_table", "table"),
    "libero_floor_manipulation": ("floor", "floor"),
    "libero_coffee_table_manipulation": ("coffee_table", "coffee_table"),
    "libero_kitchen_tabletop_manipulation": ("kitchen_table", "kitchen_table"),
    "libero_living_room_tabletop_manipulation": ("living_room_table", "living_room_table"),
    "libero_study_tabletop_manipulation": ("study_table", "study_table"),
}
"""The name and the kind of the table or floor, by the name of the BDDL problem."""

_REQUIRED_SECTIONS = ("problem", ":language", ":init", ":goal")
_OPTIONAL_SECTIONS = (
    ":domain",
    ":requirements",
    ":regions",
    ":fixtures",
    ":objects",
    ":obj_of_interest",
)
# How many numbers are in one row of each region attribute.
_ROW_LENGTHS = {":ranges": 4, ":yaw_rotation": 2, ":rgba": 4}
_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")
_PI = re.compile(r"(?P<sign>-?)((?P<times>[\d.]+)\*)?(np\.)?pi(/(?P<over>[\d.]+))?")
_MAX_NUMBER = 100  # No number in a task may be larger in magnitude.

Clause = list[Word]
"""A predicate and its arguments, such as `["on", "bowl_1", "plate_1"]`."""


@dataclass(frozen=True)
class Region:
    """A rectangle on the table, or a site of an object. Clauses call it `<target>_<name>`.

    Attributes:
        name: The region's own name.
        target: The table or object that it belongs to.
        numbers: The rows of numbers of its `:ranges` (metres), `:yaw_rotation` (radians) and
            `:rgba`.
    """

    name: Word
    target: Word
    numbers: dict[str, list[list[float]]]


@dataclass(frozen=True)
class Problem:
    """A parsed BDDL task.

    Attributes:
        name: The BDDL problem, a key of `WORKSPACES`.
        instruction: What the robot is asked to do.
        regions: The regions, by the names that clauses use.
        fixtures: The kind of each fixed object, by name. The table is not among them.
        objects: The kind of each movable object, by name.
        init: The clauses that describe the initial state.
        goal: The clauses that must all hold for the task to be solved.
    """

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
    """Parse the text of a BDDL file. `bddl_validation.check` then checks what it means.

    Raises:
        UsageError: If the text is malformed. The message names the line.
    """
    sections = _sections(read(text))
    name = sections["problem"].words()[-1]
    if name not in WORKSPACES:
        raise error_at(name, unknown_name_message("problem", name, WORKSPACES))
    if not (instruction := printable(" ".join(sections[":language"].words(1)))):
        raise error_at(sections[":language"], "The instruction is missing.")
    table, kind = WORKSPACES[name]
    empty = Group(1)
    fixtures = _declarations(sections.get(":fixtures", empty))
    objects = _declarations(sections.get(":objects", empty))
    for declared in [*fixtures, *objects]:
        is_table = declared == table and fixtures.get(declared) == kind
        if not is_table and (table in declared or fixtures.get(declared) == kind):
            raise error_at(declared, f"{declared} is too like the fixture `{table} - {kind}`.")
    for declared in objects:
        if declared in fixtures:
            raise error_at(declared, f"{declared} is both a fixture and an object.")
    fixtures = {declared: its_kind for declared, its_kind in fixtures.items() if declared != table}
    if (count := len(fixtures) + len(objects)) > MAX_OBJECTS:
        raise error_at(name, f"The task has {count} objects; the limit is {MAX_OBJECTS}.")
    regions: dict[str, Region] = {}
    for region in map(_region, sections.get(":regions", empty).groups(1)):
        if regions.setdefault(f"{region.target}_{region.name}", region) != region:
            raise error_at(region.name, f"{region.target} has two regions named {region.name}.")
    init = [_clause(group) for group in sections[":init"].groups(1)]
    return Problem(name, instruction, regions, fixtures, objects, init, _goal(sections[":goal"]))


def write(problem: Problem) -> str:
    """Return a task as the BDDL text that LIBERO is given."""
    regions = (
        _format_list(
            region.name,
            _format_list(":target", region.target),
            *map(_format_attribute, region.numbers.items()),
        )
        for region in problem.regions.values()
    )
    table, kind = WORKSPACES[problem.name]
    return _format_list(
        f"define (problem {problem.name}) (:domain robosuite) (:language task)",
        _format_list(":regions", *regions),
        _format_list(":fixtures", table, "-", kind, *_format_declarations(problem.fixtures)),
        _format_list(":objects", *_format_declarations(problem.objects)),
        _format_list(":init", *(_format_list(*clause) for clause in problem.init)),
        _format_list(
            ":goal", _format_list("and", *(_format_list(*clause) for clause in problem.goal))
        ),
    )


def _sections(root: Group) -> dict[str, Group]:
    if root.head != "define":
        raise error_at(root, f"The file must begin with (define, not {short_repr(root.head)}.")
    sections: dict[str, Group] = {}
    for group in root.groups(1):
        if group.head not in (*_REQUIRED_SECTIONS, *_OPTIONAL_SECTIONS):
            raise error_at(
                group,
                unknown_name_message(
                    "section", group.head, (*_REQUIRED_SECTIONS, *_OPTIONAL_SECTIONS)
                ),
            )
        if sections.setdefault(group.head, group) is not group:
            raise error_at(group, f"This is the second ({group.head}.")
    for name in _REQUIRED_SECTIONS:
        if name not in sections:
            raise error_at(root, f"The task has no ({name} ...).")
    return sections


def _checked_name(word: Word) -> Word:
    if not _NAME.fullmatch(word):
        raise error_at(
            word, f"{short_repr(word)} can't be a name. Use a-z, 0-9 and _, a letter first."
        )
    return word


def _declarations(section: Group) -> dict[Word, Word]:
    """Parse a section of `name name - kind` declarations into each name's kind."""
    kinds: dict[Word, Word] = {}
    untyped: list[Word] = []
    words = iter(section.words(1))
    for word in words:
        if word != "-":
            if word in kinds or word in untyped:
                raise error_at(word, f"{word} is declared twice.")
            untyped.append(_checked_name(word))
        elif not untyped or (kind := next(words, None)) is None:
            raise error_at(word, "A - must stand between names and their kind.")
        else:
            kinds |= dict.fromkeys(untyped, _checked_name(kind))
            untyped = []
    if untyped:
        raise error_at(untyped[0], f"{untyped[0]} has no kind. Write `{untyped[0]} - KIND`.")
    return kinds


def _region(group: Group) -> Region:
    name = _checked_name(group.head)
    target = None
    numbers = {}
    for part in group.groups(1):
        if part.head == ":target" and len(part) == 2:
            target = _checked_name(part.words()[1])
        elif part.head in _ROW_LENGTHS and len(part) == 2:
            (body,) = part.groups(1)
            rows = [body] if part.head == ":rgba" else body.groups()
            numbers[str(part.head)] = [_row(row, part.head) for row in rows]
        elif part.head in (":target", *_ROW_LENGTHS):
            raise error_at(part, f"({part.head} takes one item, not {len(part) - 1}.")
        else:
            raise error_at(
                part, unknown_name_message("attribute", part.head, (":target", *_ROW_LENGTHS))
            )
    if target is None:
        raise error_at(group, f"The region {name} has no (:target ...).")
    return Region(name, target, numbers)


def _row(row: Group, attribute: str) -> list[float]:
    values = [_number(word) for word in row.words()]
    if len(values) != _ROW_LENGTHS[attribute]:
        raise error_at(
            row, f"{attribute} takes {_ROW_LENGTHS[attribute]} numbers, not {len(values)}."
        )
    if attribute == ":ranges" and (values[0] > values[2] or values[1] > values[3]):
        raise error_at(
            row, "A range is (x_min y_min x_max y_max), and a minimum is over its maximum."
        )
    return values


def _number(word: Word) -> float:
    """Parse a number, or a multiple of pi such as `-3*np.pi/4`."""
    try:
        if angle := _PI.fullmatch(word):
            times, over = (float(angle[part] or 1) for part in ("times", "over"))
            value = (-1 if angle["sign"] else 1) * times * math.pi / over
        else:
            value = float(word)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not abs(value) <= _MAX_NUMBER:
        raise error_at(
            word,
            f"{short_repr(word)} is no number from -{_MAX_NUMBER} to {_MAX_NUMBER}, nor pi/2.",
        )
    return value


def _clause(group: Group) -> Clause:
    if group.head in ("and", "or", "not"):
        raise error_at(group, f"LIBERO has no ({group.head} here. A goal is one (And of clauses.")
    return group.words()


def _goal(section: Group) -> list[Clause]:
    groups = section.groups(1)
    if len(groups) == 1 and groups[0].head == "and":
        groups = groups[0].groups(1)
    if not groups:
        raise error_at(section, "The goal is empty.")
    return [_clause(group) for group in groups]


def _format_list(*items: str) -> str:
    return f"({' '.join(items)})"


def _format_attribute(attribute: tuple[str, list[list[float]]]) -> str:
    name, values = attribute
    rows = [_format_list(*map(repr, row)) for row in values]
    return _format_list(name, rows[0] if name == ":rgba" else _format_list(*rows))


def _format_declarations(kinds: dict[Word, Word]) -> Iterable[str]:
    """Yield one declaration for each kind, because LIBERO keeps only a kind's last one."""
    for kind in dict.fromkeys(kinds.values()):
        names = [name for name, its_kind in kinds.items() if its_kind == kind]
        yield f"{' '.join(names)} - {kind}"
