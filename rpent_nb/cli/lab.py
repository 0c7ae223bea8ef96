"""`rpent lab`: the tutorials, in JupyterLab."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import UsageError

TUTORIALS = Path(__file__).parents[1] / "notebooks"


def copy_tutorials(folder: Path) -> list[Path]:
    """Copy the tutorials into a folder, never replacing a file, and return their paths there.

    Raises:
        UsageError: If the folder can't be written to.
    """
    copies = {source: folder / source.name for source in sorted(TUTORIALS.glob("*.ipynb"))}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source, copy in copies.items():
            if not os.path.lexists(copy):
                shutil.copyfile(source, copy)
    except OSError as error:
        raise UsageError(
            f"Can't write to {relative_to_cwd(folder)!r}: {error.strerror}."
        ) from error
    return list(copies.values())


def launch(folder: Path, port: int | None, *, browser: bool) -> NoReturn:
    """Copy the tutorials, and replace this process with JupyterLab, on loopback with a token.

    Args:
        folder: Where the tutorials go, and JupyterLab's working directory.
        port: The port to serve on, or None for JupyterLab's default.
        browser: Whether to open a browser.
    """
    if port is not None and not 0 <= port <= 65535:
        raise UsageError(f"No port {port}: choose from 0-65535.")
    folder = Path(os.path.expanduser(folder)).absolute()
    first, *_ = copy_tutorials(folder)
    argv = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    argv += [f"--LabApp.default_url=/lab/tree/{first.name}"]
    if port is not None:
        argv.append(f"--port={port}")
    if not browser:
        argv.append("--no-browser")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        argv.append("--allow-root")
    print(f"The tutorials are in {folder}", flush=True)
    os.chdir(folder)
    os.execv(sys.executable, argv)
