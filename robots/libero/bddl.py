"""Parse a custom task in BDDL, LIBERO's task language, and write it out again for LIBERO.

LIBERO's own parser reports no line numbers, skips what it does not know, and runs `eval` on angles.
So it is never given a user's text, only the output of `write`.
A slip that LIBERO passes over is read as LIBERO reads it, and noted in `Problem.slips`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rpent_nb._util.sanitize import printable
from rpent_nb.errors import short_repr, unknown_name_message
from rpent_nb.robots.libero.bddl_regions import Region, parse_regions
from rpent_nb.robots.libero.bddl_slips import Slips
from rpent_nb.robots.libero.sexpr import Group, Word, checked_name, error_at, read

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
_SECTIONS = (*_REQUIRED_SECTIONS, *_OPTIONAL_SECTIONS)
_SINGLE_SECTIONS = ("problem", ":language", ":init")  # LIBERO merges the others, if repeated.
_MAX_ITEMS = 500  # In a section. Each slip costs a search for a similar name.

JOINT_PREDICATES = ("open", "close", "turnon", "turnoff")
INIT_PREDICATES = {"on": 2, "in": 2, **dict.fromkeys(JOINT_PREDICATES, 1)}
"""The predicates that count in `:init`, each with its number of arguments."""

Clause = list[Word]
"""A predicate and its arguments, such as `["on", "bowl_1", "plate_1"]`."""


@dataclass(frozen=True)
class Problem:
    """A parsed BDDL task.

    Attributes:
        name: The BDDL problem, a key of `WORKSPACES`.
        instruction: What the robot is asked to do.
        regions: The regions, by the names that clauses use.
        surfaces: `workspace`, and any other names that the file declares for the table or floor.
        fixtures: The kind of each fixed object, by name. The table is not among them.
        objects: The kind of each movable object, by name.
        init: The clauses that describe the initial state.
        goal: The clauses that must all hold for the task to be solved.
        slips: The mistakes found so far that LIBERO passes over.
    """

    name: str
    instruction: str
    regions: dict[str, Region]
    surfaces: list[str]
    fixtures: dict[Word, Word]
    objects: dict[Word, Word]
    init: list[Clause]
    goal: list[Clause]
    slips: Slips = field(compare=False, repr=False)

    @property
    def workspace(self) -> str:
        """The name of the table or floor."""
        return WORKSPACES[self.name][0]


def parse(text: str) -> Problem:
    """Parse the text of a BDDL file. `bddl_validation.check` then checks what it means.

    Raises:
        UsageError: If the text is malformed. The message names the line.
    """
    root, slips = read(text), Slips()
    with slips.added_to_errors():
        return _problem(_sections(root, slips), slips)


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
    surfaces = (*problem.surfaces, "-", WORKSPACES[problem.name][1])
    return _format_list(
        f"define (problem {problem.name}) (:domain robosuite) (:language task)",
        _format_list(":regions", *regions),
        _format_list(":fixtures", *surfaces, *_format_declarations(problem.fixtures)),
        _format_list(":objects", *_format_declarations(problem.objects)),
        _format_list(":init", *(_format_list(*clause) for clause in problem.init)),
        _format_list(
            ":goal", _format_list("and", *(_format_list(*clause) for clause in problem.goal))
        ),
    )


def _sections(root: Group, slips: Slips) -> dict[str, list[Group]]:
    """Return the sections of each name, in the order in which LIBERO reads them: last first."""
    if root.head != "define":
        raise error_at(root, f"The file must begin with (define, not {short_repr(root.head)}.")
    sections: dict[str, list[Group]] = {name: [] for name in _SECTIONS}
    for group in _without_words(root, slips):
        if group.head in (":init", ":fixtures", ":objects") and len(group) > _MAX_ITEMS:
            raise error_at(group, f"({group.head} is too long; the limit is {_MAX_ITEMS} items.")
        if group.head == ":scene_properties" and len(group) > 1:
            raise error_at(group, "LIBERO fails on (:scene_properties. Leave it out.")
        if group.head not in sections:
            problem = unknown_name_message("section", group.head, _SECTIONS)
            slips.add(group, f"{problem} It is skipped.")
        elif sections[group.head] and group.head in _SINGLE_SECTIONS:
            slips.add(group, f"This is the second ({group.head}. It is skipped.")
        else:
            if sections[group.head]:
                slips.add(group, f"This is the second ({group.head}. Both are used.")
            sections[group.head].insert(0, group)
    for name in _REQUIRED_SECTIONS:
        if not sections[name]:
            raise error_at(root, f"The task has no ({name} ...).")
    return sections


def _without_words(section: Group, slips: Slips) -> list[Group]:
    """Return the lists in a section, and note the first loose word of each line as a slip."""
    loose = {item.line: item for item in reversed(section[1:]) if isinstance(item, Word)}
    for word in loose.values():
        slips.add(word, f"{short_repr(word)} is skipped. Is a ( missing? A comment begins with ;")
    return [item for item in section[1:] if isinstance(item, Group)]


def _problem(sections: dict[str, list[Group]], slips: Slips) -> Problem:
    name = sections["problem"][0].words()[-1]
    if name not in WORKSPACES:
        raise error_at(name, unknown_name_message("problem", name, WORKSPACES))
    (language,), (init,) = sections[":language"], sections[":init"]
    if not (instruction := printable(" ".join(language.words(1)))):
        raise error_at(language, "The instruction is missing.")
    regions = parse_regions(sections[":regions"], slips)
    clauses = [_init_clause(group, slips) for group in _without_words(init, slips)]
    goal = [clause for section in sections[":goal"] for clause in _goal(section, slips)]

    used: set[str] = {word for clause in (*clauses, *goal) for word in clause[1:]}
    used |= {regions[word].target for word in used & regions.keys()}
    fixtures = _declarations(sections[":fixtures"], used, slips)
    objects = _declarations(sections[":objects"], used, slips)
    for declared in objects:
        if declared in fixtures:
            raise error_at(declared, f"{declared} is both a fixture and an object.")
    surfaces = _surfaces(name, fixtures, objects, slips)
    fixtures = {declared: kind for declared, kind in fixtures.items() if declared not in surfaces}
    if (count := len(fixtures) + len(objects)) > MAX_OBJECTS:
        raise error_at(name, f"The task has {count} objects; the limit is {MAX_OBJECTS}.")

    known = {*surfaces, *fixtures, *objects, *regions}
    for section in sections[":obj_of_interest"]:
        for item in section[1:]:
            if isinstance(item, Word) and item not in known:
                slips.add(item, f"The object of interest {short_repr(item)} is not declared.")
    kept = [c for c in clauses if c and not _is_skipped(c, regions, fixtures, objects, slips)]
    return Problem(name, instruction, regions, surfaces, fixtures, objects, kept, goal, slips)


def _declarations(sections: list[Group], used: set[str], slips: Slips) -> dict[Word, Word]:
    """Parse sections of `name name - kind` declarations into each name's kind.

    LIBERO keeps only a kind's last declaration, and fails if a clause has a name from an earlier
    one. Such a name is kept here if it is in `used`.
    """
    names_by_kind: dict[Word, list[Word]] = {}
    for section in sections:
        for names, kind in _split_declarations(section, slips):
            earlier = [name for name in names_by_kind.get(kind, []) if name not in names]
            for name in set(earlier) - used:
                slips.add(
                    name, f"{name} is left out: no clause has it, and `- {kind}` is repeated."
                )
            for name in set(names).intersection(names_by_kind.get(kind, [])):
                slips.add(names[names.index(name)], f"{name} is declared twice.")
            names_by_kind[kind] = [*(name for name in earlier if name in used), *names]
    kinds: dict[Word, Word] = {}
    for kind, names in names_by_kind.items():
        for name in names:
            if name in kinds:
                slips.add(name, f"{name} is declared twice. Its kind is taken to be {kind}.")
            kinds[name] = kind
    return kinds


def _split_declarations(section: Group, slips: Slips) -> list[tuple[list[Word], Word]]:
    """Return the names and the kind of each declaration in a section."""
    declarations = []
    names: list[Word] = []
    words = iter(section.words(1))
    for word in words:
        if word != "-":
            names.append(checked_name(word))
        elif (kind := next(words, None)) is None:
            raise error_at(word, "A - must stand between names and their kind.")
        else:
            if not names:
                slips.add(word, f"No name stands before - {short_repr(kind)}.")
            declarations.append((names, checked_name(kind)))
            names = []
    if names:
        raise error_at(names[0], f"{names[0]} has no kind. Write `{names[0]} - KIND`.")
    return declarations


def _surfaces(
    problem: str, fixtures: dict[Word, Word], objects: dict[Word, Word], slips: Slips
) -> list[str]:
    """Return the usual name of the table or floor, and any others that it is declared under."""
    table, kind = WORKSPACES[problem]
    surfaces = [table]
    for declared in [*fixtures, *objects]:
        is_surface = fixtures.get(declared) == kind
        if declared == table and not is_surface:
            raise error_at(declared, f"{declared} must be the fixture `{table} - {kind}`.")
        if declared != table and is_surface:
            slips.add(declared, f"The room has one {kind}. {declared} is taken to mean {table}.")
            surfaces.append(declared)
    return surfaces


def _init_clause(group: Group, slips: Slips) -> Clause:
    """Parse a clause of `:init`. It is empty if LIBERO does not know its predicate."""
    if (count := INIT_PREDICATES.get(group.head)) is None:
        problem = unknown_name_message("predicate", group.head, INIT_PREDICATES)
        slips.add(group, f"{problem} The clause is skipped.")
        return []
    clause = group.words()
    if len(clause) - 1 != count:
        problem = f"({group.head} takes {count} of the names, not {len(clause) - 1}."
        if len(clause) - 1 < count:
            raise error_at(group, problem)
        slips.add(group, f"{problem} The rest are skipped.")
    return clause[: count + 1]


def _is_skipped(
    clause: Clause,
    regions: dict[str, Region],
    fixtures: dict[Word, Word],
    objects: dict[Word, Word],
    slips: Slips,
) -> bool:
    """Return whether LIBERO skips a clause of `:init` because of its last name, and note why."""
    predicate, last = clause[0], clause[-1]
    if last in regions:
        return False
    if last not in objects and last not in fixtures:
        problem = unknown_name_message("object or region", last, [*objects, *fixtures, *regions])
    elif predicate == "in":
        problem = f"(in takes an object's region, and {last} is none."
    elif predicate == "on" and last in fixtures:
        problem = f"Nothing can start on the fixture {last}, only on its regions."
    else:
        return False
    slips.add(last, f"{problem} The clause is skipped.")
    return True


def _goal(section: Group, slips: Slips) -> list[Clause]:
    first = section[1] if len(section) > 1 else None
    if isinstance(first, Group) and first.head == "and":
        groups = first.groups(1)
        if len(section) > 2:
            slips.add(section[2], "This is outside the goal's (And, so it is skipped.")
    else:
        groups = section.groups(1)
        if len(groups) > 1:
            slips.add(section, "Put (And around the clauses. All count here; LIBERO reads one.")
    if not groups:
        raise error_at(section, "The goal is empty.")
    for group in groups:
        if group.head in ("and", "or", "not"):
            raise error_at(
                group, f"LIBERO has no ({group.head} here. A goal is one (And of clauses."
            )
    return [group.words() for group in groups]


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
