"""Enable Claude Code's built-in tools for reading files in code mode, confined to the workspace."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

TOOLS = ("Read", "Glob", "Grep")

_ESCAPING_GLOB = re.compile(r"\.\.|(^|[{,])\s*[/~]|\\")


def confined(tool: str, arguments: Mapping[str, Any], workspace: Path) -> dict[str, Any] | None:
    """Resolve the path in a file tool's call against the workspace.

    Args:
        tool: One of `TOOLS`.
        arguments: The call's arguments.
        workspace: The folder that the call must stay in.

    Returns:
        The arguments with an absolute path, or None if the path or glob could leave the workspace.
    """
    name = "file_path" if tool == "Read" else "path"
    given = str(arguments.get(name) or ".").strip()
    pattern = str(arguments.get("pattern" if tool == "Glob" else "glob") or "")
    if "\0" in given or _ESCAPING_GLOB.search(pattern.removeprefix(f"{workspace}/")):
        return None
    path = Path(os.path.realpath(workspace / os.path.expanduser(given)))
    return {**arguments, name: str(path)} if path.is_relative_to(workspace) else None


def enable(settings: ClaudeAgentOptions, workspace: Path, folder: Path) -> None:
    """Enable the file tools in `settings`, with a hook that confines them to the workspace.

    The hook is needed because Claude Code's own rule also lets it read its configuration.

    Args:
        settings: The SDK's options, which are changed in place.
        workspace: The only folder that may be read.
        folder: The run's private folder. Claude Code starts in a new subfolder of it, and not in
            the workspace, because a program may obey files in its working directory.
    """
    start = folder / "start"
    start.mkdir()

    async def guard(event: Any, _id: str | None, _context: object) -> Any:
        tool = event["tool_name"]
        given = dict(event["tool_input"])
        # Claude Code may already have resolved a relative path against its working directory.
        for name in given.keys() & {"file_path", "path"}:
            if Path(str(given[name])).is_relative_to(start.resolve()):
                given[name] = os.path.relpath(given[name], start.resolve())
        verdict: dict[str, Any] = {"updatedInput": confined(tool, given, workspace)}
        if verdict["updatedInput"] is None:
            why = f"{tool} works only in the workspace, {workspace}."
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": why}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}

    settings.tools = list(TOOLS)
    settings.cwd = start
    settings.add_dirs = [workspace]
    settings.hooks = {"PreToolUse": [HookMatcher(matcher="|".join(TOOLS), hooks=[guard])]}
