"""The interface between a robot that can read its own goal, and the `oracle` planner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from rpent_nb.tools.context import EpisodeAccess

if TYPE_CHECKING:
    from rpent_nb.env.robot import Task


@dataclass(frozen=True)
class OracleQuery:
    """What an oracle is given each time it is asked for a call.

    Attributes:
        episode: The simulator and the recorded states. Read from it, and never step it.
        task: The episode's task.
        seed: The episode's seed.
        image_side: The longer side, in pixels, of the images that pixel arguments refer to.
    """

    episode: EpisodeAccess
    task: "Task"
    seed: int
    image_side: int


@dataclass(frozen=True)
class OracleCall:
    """A tool call that an oracle proposes.

    Attributes:
        tool: The tool's name.
        arguments: Its arguments.
        purpose: What the call is for, such as "pick up bowl_1 for On(bowl_1, plate_1)".
    """

    tool: str
    arguments: Mapping[str, Any]
    purpose: str


@dataclass(frozen=True)
class OracleEnding:
    """An oracle's answer when it has no call left to propose.

    Attributes:
        solved: Whether the goal has been reached.
        summary: One sentence that says so, or says what is unmet.
    """

    solved: bool
    summary: str


class Oracle(Protocol):
    """Chooses tool calls from a task's goal and the ground truth. One object serves one run.

    It may have `toolset`, the name of the one whose tools it calls. By default that is `objects`.
    """

    def advise(self, query: OracleQuery) -> OracleCall | OracleEnding:
        """Return the next call, or the run's ending. It is called on the simulator thread.

        It is asked again only if the call that it proposed has succeeded.
        """
