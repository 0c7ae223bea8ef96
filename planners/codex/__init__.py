"""The `codex` planner: Codex, through OpenAI's Codex SDK."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpent_nb.planners.codex.planner import CodexPlanner

__all__ = ["CodexPlanner"]


def __getattr__(name: str) -> Any:
    # Import the planner lazily, because every process imports this package for its `options`.
    if name != "CodexPlanner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rpent_nb.planners.codex.planner import CodexPlanner

    return CodexPlanner
