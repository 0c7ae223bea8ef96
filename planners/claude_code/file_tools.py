"""Claude Code's own tools for reading, which it keeps in code mode, held to the workspace."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

TOOLS = ("Read", "Glob", "Grep")

_LEAVES = re.compile(r"\.\.|(^|[{,])\s*[/~]|\\")


def confined(tool: str, arguments: Mapping[str, Any], workspace: Path) -> dict[str, Any] | None:
    """A call's arguments with its path resolved from the workspace, or None if it leads out."""
    name = "file_path" if tool == "Read" else "path"
    given = str(arguments.get(name) or ".").strip()
    pattern = str(arguments.get("pattern" if tool == "Glob" else "glob") or "")
    if "\0" in given or _LEAVES.search(pattern.removeprefix(f"{workspace}/")):
        return None
    path = Path(os.path.realpath(workspace / os.path.expanduser(given)))
    return {**arguments, name: str(path)} if path.is_relative_to(workspace) else None


def keep(settings: ClaudeAgentOptions, workspace: Path, folder: Path) -> None:
    """Give it those tools. Its own rule lets it read its configuration too, so ours is added.

    It starts in a new part of the private `folder`, because a program may obey files that it finds
    where it starts.
    """
    (start := folder / "start").mkdir()

    async def guard(event: Any, _id: str | None, _context: object) -> Any:
        tool, given = event["tool_name"], dict(event["tool_input"])
        for name in given.keys() & {"file_path", "path"}:  # It may have made them absolute already.
            if Path(str(given[name])).is_relative_to(start.resolve()):
                given[name] = os.path.relpath(given[name], start.resolve())
        verdict: dict[str, Any] = {"updatedInput": confined(tool, given, workspace)}
        if verdict["updatedInput"] is None:
            why = f"{tool} works only in the workspace, {workspace}."
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": why}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}

    settings.tools, settings.cwd, settings.add_dirs = list(TOOLS), start, [workspace]
    settings.hooks = {"PreToolUse": [HookMatcher(matcher="|".join(TOOLS), hooks=[guard])]}
