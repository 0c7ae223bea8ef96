"""The `claude_code` planner: Claude Code, through the Claude Agent SDK."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpent_nb.planners.claude_code.planner import ClaudeCodePlanner

__all__ = ["ClaudeCodePlanner"]


def __getattr__(name: str) -> Any:
    # Import the planner lazily, because every process imports this package for its `options`.
    if name != "ClaudeCodePlanner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rpent_nb.planners.claude_code.planner import ClaudeCodePlanner

    return ClaudeCodePlanner
