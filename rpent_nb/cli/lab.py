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
    """Copy those that a folder lacks, and list them all. A person's own copy is never replaced."""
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
    """Become JupyterLab, on loopback and with its usual token."""
    if port is not None and not 0 <= port <= 65535:
        raise UsageError(f"No port {port}: choose from 0-65535.")
    folder = Path(os.path.expanduser(folder)).absolute()
    first, *_ = copy_tutorials(folder)
    words = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    words += [f"--LabApp.default_url=/lab/tree/{first.name}"]
    words += [] if port is None else [f"--port={port}"]
    words += [] if browser else ["--no-browser"]
    words += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    print(f"The tutorials are in {folder}", flush=True)
    os.chdir(folder)
    os.execv(sys.executable, words)
