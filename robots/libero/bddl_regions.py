"""Parse the regions of a BDDL task, with their ranges, angles and colours."""

import math
import re
from dataclasses import dataclass

from rpent_nb.errors import short_repr, unknown_name_message
from rpent_nb.robots.libero.bddl_slips import Slips
from rpent_nb.robots.libero.sexpr import Group, Word, checked_name, error_at

_ATTRIBUTES = (":target", ":ranges", ":yaw_rotation", ":rgba")
_ROW_LENGTH = 4  # Of `:ranges` and of `:rgba`.
_MAX_NUMBER = 1000  # No number in a task may be larger in magnitude.
_MAX_RADIANS = 4 * math.pi  # A larger angle was probably meant in degrees.
_PI = {"pi": math.pi, "np.pi": math.pi, "-pi": -math.pi, "-np.pi": -math.pi}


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


def parse_regions(sections: list[Group], slips: Slips) -> dict[str, Region]:
    """Return the regions of the `:regions` sections, by the names that clauses use.

    Args:
        sections: The sections, in the order in which LIBERO reads them.
        slips: Where slips are noted.

    Raises:
        UsageError: If a region is malformed.
    """
    regions: dict[str, Region] = {}
    for section in sections:
        for group in section.groups(1):
            region = _region(group, slips)
            name = f"{region.target}_{region.name}"
            if regions.get(name, region) != region:
                slips.add(region.name, f"There are two regions named {name}. This one is used.")
            regions[name] = region
    return regions


def is_reversed(row: list[float]) -> bool:
    """Return whether a row of `:ranges` has a minimum that is over its maximum."""
    return row[0] > row[2] or row[1] > row[3]


def _region(group: Group, slips: Slips) -> Region:
    name = checked_name(group.head)
    target = None
    numbers: dict[str, list[list[float]]] = {}
    for part in group.groups(1):
        if part.head not in _ATTRIBUTES:
            raise error_at(part, unknown_name_message("attribute", part.head, _ATTRIBUTES))
        if len(part) != 2:
            problem = f"({part.head} takes one item, not {len(part) - 1}."
            if part.head == ":target" or len(part) < 2:
                raise error_at(part, problem)
            slips.add(part, f"{problem} Only the first is used.")
        if part.head == ":target":
            target = checked_name(part.words()[1])
            continue
        if isinstance(body := part[1], Word):
            raise error_at(body, f"{short_repr(body)} is not expected here. Is a ( missing?")
        if part.head == ":ranges":  # LIBERO joins those of several such attributes.
            numbers.setdefault(":ranges", []).extend(_row(row, ":ranges") for row in body.groups())
        elif part.head == ":rgba":
            numbers[":rgba"] = [_row(body, ":rgba")]
        else:
            numbers[":yaw_rotation"] = _angles(body, slips)
    if target is None:
        raise error_at(group, f"The region {name} has no (:target ...).")
    return Region(name, target, numbers)


def _row(row: Group, attribute: str) -> list[float]:
    values = [_number(word) for word in row.words()]
    if len(values) != _ROW_LENGTH:
        raise error_at(row, f"{attribute} takes {_ROW_LENGTH} numbers, not {len(values)}.")
    return values


def _angles(body: Group, slips: Slips) -> list[list[float]]:
    """Parse the rows of a `:yaw_rotation`, each as the two ends of a range."""
    form = ":yaw_rotation takes ((low high))"
    if body and all(isinstance(item, Word) and re.fullmatch("[0-9]", item) for item in body):
        angle = _number(body.words()[-1])  # LIBERO takes each word for a row of characters.
        slips.add(body, f"{form}. The angle {angle:g} is used.")
        return [[angle, angle]]
    rows = []
    for row in body.groups():
        if not (angles := [_number(word) for word in row.words()]):
            raise error_at(row, f"{form}, with 2 numbers.")
        if len(angles) != 2:
            angles = [min(angles), max(angles)]
            slips.add(row, f"{form}. The range from {angles[0]:g} to {angles[1]:g} is used.")
        if abs(largest := max(angles, key=abs)) > _MAX_RADIANS:
            slips.add(row, f"The angle {largest:g} is taken as radians, not degrees.")
        rows.append(angles)
    return rows


def _number(word: Word) -> float:
    """Parse a number, or products and quotients of numbers and pi, such as `-3*np.pi/4`."""
    value = 1.0
    try:
        for operator, text in re.findall(r"([*/])([^*/]*)", f"*{word}"):
            factor = _PI.get(text) or float(text)
            value = value * factor if operator == "*" else value / factor
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not abs(value) <= _MAX_NUMBER:
        raise error_at(
            word, f"{short_repr(word)} is no number from -{_MAX_NUMBER} to {_MAX_NUMBER}, nor pi/2."
        )
    return value
