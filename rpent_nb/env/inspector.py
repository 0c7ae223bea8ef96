"""The ground truth that a robot may supply, so that a failed episode can be diagnosed."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import Edits

SCENERY = "the table"
"""The name, in contacts, of whatever is no object: the table, the floor and the walls."""


@dataclass(frozen=True)
class Clause:
    """One clause of a task's goal.

    Attributes:
        text: The clause as a person reads it, such as "On(bowl_1, plate_1)".
        kind: `place`, if an object is to be put somewhere; `lift`, if it is to be held up; `open`
            or `shut`, if a drawer, door or knob is to move away from zero or back to it; `hold`, if
            one of several arms is to hold an object alone; or else `other`, for which no cause is
            guessed.
        objects: The names of what has to move. Only `open` and `shut` may have several.
        destination: For `place`, the name of the place, for messages.
        carrier: For `place`, the object or moving part that the place belongs to, if any.
        arm: For `hold`, the arm's name.
    """

    text: str
    kind: Literal["place", "lift", "open", "shut", "hold", "other"] = "other"
    objects: tuple[str, ...] = ()
    destination: str | None = None
    carrier: str | None = None
    arm: str | None = None


@dataclass(frozen=True)
class SceneOutline:
    """What stays the same in all states of a scene.

    Attributes:
        goal: The clauses that must all hold.
        radii: For each loose object and each moving part, by name, how many metres it reaches from
            its centre. The arrays of `StateFacts` have a row for each, in this order.
        parts: For each drawer, door and knob among those, the name of the fixture that it is on.
        arms: If there are several arms, their names, in the order of `StateFacts.grippers`.
        check_source: If code judges the goal, and the clauses only sum it up, that code's source.
    """

    goal: Sequence[Clause]
    radii: Mapping[str, float]
    parts: Mapping[str, str] = field(default_factory=dict)
    arms: Sequence[str] = ()
    check_source: str = ""


class GripperFacts(NamedTuple):
    """One arm in one state.

    Attributes:
        position: The point between the fingertips, in world metres. Shape (3,).
        lead: How far the step's action asked that point to move, in world metres. Shape (3,).
        opening: The metres between the fingers, which is 0 when they are shut.
        command: The fingers' last command. Over 0 closes them, and under 0 opens them.
        pinched: The name of what is squeezed between the fingers, or None.
        touching: The names of all that any part of the arm touches.
    """

    position: Floats
    lead: Floats
    opening: float
    command: float
    pinched: str | None
    touching: Set[str]


class StateFacts(NamedTuple):
    """The ground truth about one recorded state. Below, n is the length of `SceneOutline.radii`.

    Attributes:
        holds: Whether each clause of the goal is true.
        destinations: For each clause, where its object belongs, in world metres, or NaN if that
            is no one place. Shape (clauses, 3).
        centres: Each object's centre, in world metres. Shape (n, 3).
        ups: The world's z axis in each object's own frame. Shape (n, 3).
        travel: How far each moving part is from shut or off, from 0 to 1. It is 0 for a loose
            object. Shape (n,).
        contacts: The pairs of names that touch, in either order, leaving out the robot. A name may
            also be a fixture's, or `SCENERY`.
        grippers: Each arm.
    """

    holds: Sequence[bool]
    destinations: Floats
    centres: Floats
    ups: Floats
    travel: Floats
    contacts: Set[tuple[str, str]]
    grippers: Sequence[GripperFacts]


class Inspector(Protocol):
    """Reads the goal and the contacts off recorded states, without disturbing the live one."""

    @property
    def outline(self) -> SceneOutline:
        """The goal's clauses, and the objects that can move."""

    def inspect(self, states: Floats, actions: Floats, edits: Edits) -> Sequence[StateFacts]:
        """Return the facts about each of some states. It is called on the scene's own thread.

        Args:
            states: Shape (count, state_size).
            actions: The action that led to each, or zeros if none did. Shape (count, action_size).
            edits: How the model differed from the scene as it was built, in all of them.
        """
