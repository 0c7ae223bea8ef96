"""The `chat` planner: a plain Chat Completions loop, for any OpenAI-compatible server."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpent_nb.planners.chat.planner import ChatPlanner

__all__ = ["ChatPlanner"]


def __getattr__(name: str) -> Any:
    # Import the planner lazily, because every process imports this package for its `options`.
    if name != "ChatPlanner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rpent_nb.planners.chat.planner import ChatPlanner

    return ChatPlanner
