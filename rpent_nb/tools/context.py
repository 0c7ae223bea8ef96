"""What a tool may use while it runs."""

from collections.abc import Callable, Iterator
from typing import Literal

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.episode.state_log import StateLog

StopReason = Literal["episode_steps", "interrupted"]


class ToolContext:
    """The episode, for the length of one call.

    Attributes:
        cut_short: Why `steps` ended early, if it did.
        interrupted: Says whether the call is to stop, for a tool that waits on something slow.
    """

    def __init__(
        self, episode: StateLog, options: Options, interrupted: Callable[[], bool]
    ) -> None:
        self.episode, self.options = episode, options
        self.cut_short: StopReason | None = None
        self.interrupted = interrupted

    def steps(self, count: int) -> Iterator[int]:
        """Count up to `count`, for as long as the robot may take another step."""
        self.episode.require_steps(self.options.max_episode_steps)
        for index in range(count):
            if self.interrupted():
                self.cut_short = "interrupted"
            elif self.episode.steps >= self.options.max_episode_steps:
                self.cut_short = "episode_steps"
            if self.cut_short:
                return
            yield index

    def step(self, action: Floats) -> None:
        """Take one recorded simulator step."""
        self.episode.advance(action, self.options.max_episode_steps)
