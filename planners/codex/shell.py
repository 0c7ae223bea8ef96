"""Enable Codex's built-in shell in code mode, confined to the workspace by Codex's own sandbox."""

import os
import shlex
import subprocess
from pathlib import Path

import tomli_w

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.sandbox import readable_paths
from rpent_nb.sandbox.launch import search_paths

TOOLS = ("exec_command", "write_stdin", "shell", "shell_command")
"""The names of the shell's tools, across versions of Codex."""
FEATURES = ("shell_tool", "unified_exec")
"""The Codex feature flags that enable the shell."""

_PROFILE = "rpent"
_SYSTEM_FOLDERS = ("/usr", "/etc", "/lib", "/lib64")  # Roughly what Codex means by `:minimal`.
_SUCCESS_MARKER = "confined"


def settings(binary: Path, workspace: Path) -> Json:
    """Return the additions to `config.toml` that confine the shell, with no network access.

    Args:
        binary: The Codex program, which must be readable inside its own sandbox.
        workspace: The only folder that the shell may write to.
    """
    files = {":minimal": "read", os.path.realpath(binary): "read", str(workspace): "write"}
    files |= dict.fromkeys(readable_paths.hidden(_SYSTEM_FOLDERS, workspace), "deny")
    variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(workspace), "LANG": "C.UTF-8"}
    return {
        "default_permissions": _PROFILE,
        "permissions": {_PROFILE: {"filesystem": files, "network": {"enabled": False}}},
        "shell_environment_policy": {"inherit": "none", "set": variables},
        "allow_login_shell": False,
        # Untrusted, because the model's code can write a .codex/config.toml in the workspace.
        "projects": {str(workspace): {"trust_level": "untrusted"}},
    }


def check_confinement(binary: Path, workspace: Path, confinement: Json, folder: Path) -> str | None:
    """Test the shell's confinement, by trying to read files that it must not be able to read.

    Args:
        binary: The Codex program.
        workspace: The shell's working directory.
        confinement: The configuration from `settings`.
        folder: A private folder for the test's files.

    Returns:
        Why the shell can't be used, or None if it is confined.
    """
    home = folder / "trial"
    home.mkdir()
    (home / "config.toml").write_text(tomli_w.dumps(confinement), encoding="utf-8")
    private = (readable_paths.CANARY, workspace.with_name("result.json"), home / "config.toml")
    tests = " && ".join(f"! cat {shlex.quote(str(path))} 2>/dev/null" for path in private)
    try:
        probe = subprocess.run(
            [binary, "sandbox", "--", "/bin/sh", "-c", f"{tests} && echo {_SUCCESS_MARKER}"],
            cwd=workspace,
            env={"CODEX_HOME": str(home), "HOME": str(home), **search_paths("PATH")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if probe.stdout.strip() == _SUCCESS_MARKER.encode():
        return None
    stderr_lines = probe.stderr.decode(errors="replace").strip().splitlines()
    return "it can read files outside" if probe.stdout or not stderr_lines else stderr_lines[-1]
