"""Small value types that the view model and its widgets share."""

from dataclasses import dataclass
from typing import Any

from rpent_nb.env.camera import Point
from rpent_nb.record.proposal import Proposal
from rpent_nb.session.run import Run

TARGET = "xyz"
"""The name of the argument in which a tool takes a target position."""
PIXEL = "point"
"""The name of the argument in which a tool takes a pixel, as a row and a column."""


@dataclass(frozen=True)
class Cursor:
    """Which branch and moment are in view. The default follows the robot.

    Attributes:
        branch: The branch's name, or None for the current branch.
        other: A second branch to show beside it.
        position: A position on the branch's `BranchIndex`, or None for its end.
        n: The number of the call that was chosen, if the position came from one.
        jumps: Counts `ViewModel.show_call` and Live, so that a page goes to the same place again.
    """

    branch: str | None = None
    other: str | None = None
    position: int | None = None
    n: int | None = None
    jumps: int = 0


@dataclass(frozen=True)
class Status:
    """The status of the run in progress. The default means that there is none.

    Attributes:
        active: Whether a run is in progress.
        paused: Whether it holds each call before making it.
        pending: The call that it is holding now.
        waiting: Why it is held up, such as "rate limited (429), retrying". Otherwise empty.
        unheard: What a person has said that the planner has not got yet.
    """

    active: bool = False
    paused: bool = False
    pending: Proposal | None = None
    waiting: str = ""
    unheard: tuple[str, ...] = ()

    @classmethod
    def of(cls, run: Run | None) -> "Status":
        """Return the status of a session's latest run, which may have ended."""
        if run is None or run.done:
            return cls()
        retry = run.retrying
        waiting = f"{retry.problem}, retrying" if retry else ""
        return cls(True, run.paused, run.pending, waiting, run.unheard)

    @property
    def robot_is_free(self) -> bool:
        """Whether no planner can move the robot."""
        return self.paused or not self.active


@dataclass(frozen=True)
class DraftCall:
    """A call that may be made next."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ClickedPoint:
    """A pixel that was clicked, and the world point that it shows.

    Attributes:
        camera: The camera's name, or None for the free camera.
        row: The pixel's row, in the images that tools use.
        col: The pixel's column.
        xyz: The point in metres. It is NaN in empty space, and None if the camera has no depth.
        state_index: The state that the image showed.
    """

    camera: str | None
    row: int
    col: int
    xyz: Point | None
    state_index: int | None = None
