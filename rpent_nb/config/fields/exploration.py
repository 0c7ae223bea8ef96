"""The options of exploration."""

from typing import Annotated

from pydantic import Field

from rpent_nb.config.fields.base import OptionFields


class ExplorationFields(OptionFields):
    """The options of exploration."""

    explore: bool = False
    """Retry from a reset until it is solved, and learn into `--memory-dir` or `memory/ROBOT`."""
    explore_sessions: Annotated[int, Field(ge=1, le=1000)] = 3
    """The most sessions of attempts. Each begins afresh, with only the lessons so far."""
    explore_attempts_per_session: Annotated[int, Field(ge=0, le=1000)] = 5
    """The most attempts in a session. Each sees the earlier ones' calls. 0: up to `--max-turns`."""
    auto_merge_memory: bool = True
    """Publish an exploration's drafts when it ends. If not, they wait for `rpent memory merge`."""
