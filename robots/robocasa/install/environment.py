"""Build RoboCasa's virtual environment from the lock, with uv if there is one and else with pip."""

import contextlib
import json
import shutil
import sys
from pathlib import Path

from rpent_nb._util.files import write_atomically
from rpent_nb.errors import SetupError
from rpent_nb.robots.robocasa.install import folders
from rpent_nb.robots.robocasa.install.lookup import DESCRIBE_LIMIT_S, RoboCasaPackage, describe
from rpent_nb.robots.robocasa.install.programs import run_program

_PYTHON = (3, 11)


def build_environment(lock: int) -> RoboCasaPackage:
    """Build the environment, in place of whatever an interrupted set-up left.

    Args:
        lock: The descriptor of the set-up's locked file.

    Raises:
        SetupError: If the installer fails.
    """
    folder = folders.environment_folder()
    python, base = folder / "bin" / "python", _base_python()
    shutil.rmtree(folder, ignore_errors=True)
    create: list[str | Path]
    install: list[str | Path]
    if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
        # Run outside any project, whose settings would otherwise apply.
        quiet_uv: list[str | Path] = [uv, "--quiet", "--directory", folder.parent]
        create = [*quiet_uv, "venv", "--python", base, folder]
        install = [*quiet_uv, "pip", "install", "--python", python]
    else:
        create = [base, "-m", "venv", folder]
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
    install += ["--no-deps", "--require-hashes", "--requirement", folders.LOCK_FILE]
    run_program("create RoboCasa's environment", create, lock=lock)
    run_program("install RoboCasa", install, lock=lock)
    package = describe(python)
    inside = package.folder.resolve().relative_to(folder.resolve())
    facts = {"package": str(inside), "versions": package.versions}
    write_atomically(folder / folders.READY, json.dumps(facts).encode())
    return package


def _base_python() -> str:
    """Return a Python 3.11, which RoboCasa is written for. If there is none, return this one."""
    if sys.version_info[:2] != _PYTHON and (found := shutil.which("python{}.{}".format(*_PYTHON))):
        with contextlib.suppress(SetupError):  # It may be a version manager's idle shim.
            run_program("run Python", [found, "--version"], timeout_s=DESCRIBE_LIMIT_S)
            return found
    return sys.executable
