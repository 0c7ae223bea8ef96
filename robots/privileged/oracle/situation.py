"""A goal's clauses and the facts about a scene that an oracle plans with, for any simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from rpent_nb.robots.privileged.oracle.targets import PixelTarget

JointTool: TypeAlias = Literal["pull_open", "push_shut", "turn_on", "turn_off"]


@dataclass(frozen=True)
class JointMove:
    """A move of one drawer, door or knob.

    Attributes:
        tool: The tool that makes it.
        part: The part's name.
        target: Where to point.
    """

    tool: JointTool
    part: str
    target: PixelTarget


@dataclass(frozen=True)
class PlaceClause:
    """An object is to be on or in something.

    Attributes:
        text: The clause, such as "On(bowl_1, plate_1)".
        holds: Whether it is true now.
        item: The object's name.
        target: Where to point, to put it down.
        base: The object or fixture that is to carry it. None for the table.
        access: The moves that would open the way to the place, in order. Empty if it is open.
        occupants: The objects that stand in the place, and must leave it first.
        extract_first: Whether the object is in one drawer and goes in another of the same cabinet.
    """

    text: str
    holds: bool
    item: str
    target: PixelTarget
    base: str | None = None
    access: Sequence[JointMove] = ()
    occupants: Sequence[str] = ()
    extract_first: bool = False


@dataclass(frozen=True)
class LiftClause:
    """The object `item` is to be held up. `text` and `holds` are as in `PlaceClause`."""

    text: str
    holds: bool
    item: str


@dataclass(frozen=True)
class JointClause:
    """A drawer, door or knob is to be at one end of its travel.

    Attributes:
        text: The clause, such as "Close(microwave_1)".
        holds: Whether it is true now.
        move: What would make it true.
    """

    text: str
    holds: bool
    move: JointMove


GoalClause: TypeAlias = PlaceClause | LiftClause | JointClause


class SceneFacts(Protocol):
    """The ground truth about a scene as it is now. Methods take an object's name."""

    @property
    def held(self) -> str | None:
        """The name of the object in the fingers, or None."""

    def item(self, name: str) -> PixelTarget:
        """Return where to point, to pick an object up."""

    def access_to(self, name: str) -> Sequence[JointMove]:
        """Return the moves that would open the way to an object, in order."""

    def load_on(self, name: str) -> Sequence[str]:
        """Return the objects that rest directly on an object."""

    def free_spot(self, name: str, avoid: Sequence[PixelTarget]) -> PixelTarget | None:
        """Return a patch of the table with room for an object, away from the places in `avoid`."""

    def is_unmoved(self, bodies: Sequence[int], step: int) -> bool:
        """Return whether some bodies are where they were after `step` calls."""
