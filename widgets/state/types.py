"""The values that a viewer's parts share."""

from dataclasses import dataclass
from typing import Any

from rpent_nb.env.camera import Point
from rpent_nb.record.proposal import Proposal

TARGET = "xyz"
"""The argument in which a tool takes a place to go to."""


@dataclass(frozen=True)
class Cursor:
    """What is in view. By default it follows the robot.

    Attributes:
        branch: Its name, unless it is the current one.
        other: A branch to set beside it.
        position: A place on its `Line`.
        n: The call that was chosen, if the position came from one.
    """

    branch: str | None = None
    other: str | None = None
    position: int | None = None
    n: int | None = None


@dataclass(frozen=True)
class Status:
    """The run in progress, if there is one."""

    active: bool = False
    paused: bool = False
    pending: Proposal | None = None

    @property
    def still(self) -> bool:
        """Whether no planner can move the robot."""
        return self.paused or not self.active


@dataclass(frozen=True)
class DraftCall:
    """A call that may be made next."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ClickedPoint:
    """A pixel that was clicked, and the point that it shows. A free camera has no name."""

    camera: str | None
    row: int
    col: int
    xyz: Point
