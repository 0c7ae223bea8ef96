"""Codex's own shell, which it keeps in code mode, confined to the workspace by Codex's sandbox."""

import os
import shlex
import subprocess
from pathlib import Path

import tomli_w

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.sandbox import readable_paths
from rpent_nb.sandbox.launch import search_paths

TOOLS = ("exec_command", "write_stdin", "shell", "shell_command")
"""What the versions of Codex call it."""
FEATURES = ("shell_tool", "unified_exec")

_PROFILE = "rpent"
_SYSTEM = ("/usr", "/etc", "/lib", "/lib64")  # Roughly what Codex means by `:minimal`.
_PROOF = "confined"


def settings(binary: Path, workspace: Path) -> Json:
    """What is to be added to `config.toml`."""
    files = {":minimal": "read", os.path.realpath(binary): "read", str(workspace): "write"}
    files |= dict.fromkeys(readable_paths.hidden(_SYSTEM, workspace), "deny")
    variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(workspace), "LANG": "C.UTF-8"}
    return {
        "default_permissions": _PROFILE,
        "permissions": {_PROFILE: {"filesystem": files, "network": {"enabled": False}}},
        "shell_environment_policy": {"inherit": "none", "set": variables},
        "allow_login_shell": False,
        # Code can write a .codex/config.toml there.
        "projects": {str(workspace): {"trust_level": "untrusted"}},
    }


def fault(binary: Path, workspace: Path, confinement: Json, folder: Path) -> str | None:
    """Why the shell can't be had. It is tried on files that it must not be able to read."""
    (home := folder / "trial").mkdir()
    (home / "config.toml").write_text(tomli_w.dumps(confinement), encoding="utf-8")
    private = (readable_paths.CANARY, workspace.with_name("result.json"), home / "config.toml")
    tests = " && ".join(f"! cat {shlex.quote(str(path))} 2>/dev/null" for path in private)
    try:
        tried = subprocess.run(
            [binary, "sandbox", "--", "/bin/sh", "-c", f"{tests} && echo {_PROOF}"],
            cwd=workspace,
            env={"CODEX_HOME": str(home), "HOME": str(home), **search_paths("PATH")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if tried.stdout.strip() == _PROOF.encode():
        return None
    said = tried.stderr.decode(errors="replace").strip().splitlines()
    return "it can read files outside" if tried.stdout or not said else said[-1]
