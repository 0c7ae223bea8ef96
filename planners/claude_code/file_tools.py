"""Claude Code's own tools for reading, which it keeps in code mode, held to the workspace."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

TOOLS = ("Read", "Glob", "Grep")

_LEAVES = re.compile(r"\.\.|(^|[{,])\s*[/~]|\\")


def refusal(tool: str, arguments: Mapping[str, Any], workspace: Path) -> str | None:
    """Why a call may not run."""
    paths = (str(arguments.get(name) or ".").strip() for name in ("file_path", "path"))
    pattern = str(arguments.get("pattern" if tool == "Glob" else "glob") or "")
    inside = all(
        "\0" not in path
        and Path(os.path.realpath(workspace / os.path.expanduser(path))).is_relative_to(workspace)
        for path in paths
    )
    if inside and not _LEAVES.search(pattern.removeprefix(f"{workspace}/")):
        return None
    return f"{tool} works only in the workspace, {workspace}."


def keep(settings: ClaudeAgentOptions, workspace: Path) -> None:
    """Give it those tools. Its own rule lets it read its configuration too, so ours is added."""

    async def guard(event: Any, _id: str | None, _context: object) -> Any:
        if why := refusal(event["tool_name"], event["tool_input"], workspace):
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": why}
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}
        return {}

    settings.tools, settings.cwd = list(TOOLS), workspace
    settings.hooks = {"PreToolUse": [HookMatcher(matcher="|".join(TOOLS), hooks=[guard])]}
