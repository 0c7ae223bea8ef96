"""The command line and the environment that start the sandbox's process."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from rpent_nb.config.types import SandboxLevel
from rpent_nb.errors import SetupError
from rpent_nb.sandbox import readable_paths

_BOOT = (
    "import json, sys; sys.path += sys.argv[2:]; "
    "from rpent_nb.sandbox.worker import main; main(**json.loads(sys.argv[1]))"
)


def search_paths(*names: str) -> dict[str, str]:
    """Return environment variables such as `PATH` without their relative entries.

    With those entries, a process that starts in a workspace would load whatever code has put there.
    """
    given = {name: os.environ[name].split(os.pathsep) for name in names if name in os.environ}
    return {name: os.pathsep.join(filter(os.path.isabs, parts)) for name, parts in given.items()}


def environment(workspace: Path) -> dict[str, str]:
    """Return the process's entire environment. Only `LD_LIBRARY_PATH` comes from the host's."""
    set_to_one = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_ARENA_MAX")
    return {
        **dict.fromkeys(set_to_one, "1"),  # Each thread or arena would take from the memory limit.
        **dict.fromkeys(("HOME", "TMPDIR"), str(workspace)),
        **search_paths("LD_LIBRARY_PATH"),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
    }


def command(
    level: SandboxLevel,
    workspace: Path,
    channel: int,
    memory_bytes: int,
    packages: Mapping[str, Path] | None = None,
) -> list[str]:
    """Return the command line that starts the worker.

    Args:
        level: How to confine it.
        workspace: Its working directory, and the only folder that it may write in.
        channel: The descriptor of its socket to the host, which it must inherit.
        memory_bytes: Its memory limit.
        packages: Further folders that it may read, by the names that it imports them under.
    """
    shown = readable_paths.shown()
    hidden = readable_paths.hidden(shown, workspace)
    folders = {name: str(folder) for name, folder in (packages or {}).items()}
    shown += folders.values()
    settings: dict[str, object] = {"channel": channel, "level": level, "memory_bytes": memory_bytes}
    settings |= {"shown": shown, "hidden": hidden, "canary": str(readable_paths.CANARY)}
    settings["packages"] = folders
    roots = (str(readable_paths.PACKAGE.parent), str(readable_paths.NUMPY.parent))
    python = [readable_paths.PYTHON, "-BPsS", "-c", _BOOT, json.dumps(settings), *roots]
    return (
        [*_bubblewrap(shown, hidden, str(workspace)), *python] if level == "bubblewrap" else python
    )


def _bubblewrap(shown: list[str], hidden: list[str], workspace: str) -> list[str]:
    program = shutil.which("bwrap")
    if program is None:
        raise SetupError("bwrap is not installed")
    # No --new-session: the process has its own session already, so it has no terminal to type into.
    argv = [
        os.path.abspath(program),
        "--unshare-all",
        "--die-with-parent",
        "--cap-drop",
        "ALL",
        "--dev",
        "/dev",
    ]
    for path in sorted({*shown, *hidden}):  # Each folder before what is in it.
        if path in hidden:
            argv += ["--tmpfs", path]
        elif os.path.islink(path) and any(map(Path(path).resolve().is_relative_to, shown)):
            argv += ["--symlink", os.path.realpath(path), path]
        else:
            argv += ["--ro-bind", path, path]
    argv += ["--bind", workspace, workspace, "--chdir", workspace]
    for path in (*hidden, "/dev", "/"):
        argv += ["--remount-ro", path]
    return [*argv, "--"]
