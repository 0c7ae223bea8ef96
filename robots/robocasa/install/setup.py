"""Set RoboCasa up: its environment, then its assets, then one kitchen as a check."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator

from rpent_nb.errors import SetupError
from rpent_nb.robots.robocasa.install import folders, lookup
from rpent_nb.robots.robocasa.install.assets import download_official, write_stand_ins
from rpent_nb.robots.robocasa.install.environment import build_environment
from rpent_nb.robots.robocasa.install.programs import run_program
from rpent_nb.robots.robocasa.options import RoboCasaOptions

_CHECK_LIMIT_S = 600.0


def _print_at_once(line: str) -> None:
    print(line, flush=True)


def setup_robocasa(
    assets: str = RoboCasaOptions().assets,
    env_python: str | os.PathLike[str] | None = None,
    *,
    report: Callable[[str], object] = _print_at_once,
) -> lookup.RoboCasaInstall:
    """Install whatever RoboCasa lacks on this machine, as `rpent setup robocasa` does.

    It may be repeated, interrupted, or run by several processes at once.

    Args:
        assets: `official`, a 10 GB download, or `stand-in`, which are generated.
        env_python: The Python of a RoboCasa install of your own. Nothing is installed in it.
        report: Takes a line of progress.

    Raises:
        UsageError: If an argument is malformed.
        SetupError: If a step fails. The message has the reason.
    """
    options = lookup.check_options(env_python, assets)
    stand_ins = options.assets == "stand-in"
    package = lookup.describe(options.env_python) if options.env_python else None
    with _locked(report) as lock:
        package = package or lookup.find_managed_package()
        is_checked = package is not None and not options.env_python
        if package is None:
            report(f"Installing RoboCasa in {folders.environment_folder()} (about 1 GB).")
            package = build_environment(lock)
        found = lookup.find_assets(package, stand_ins)
        folder = found or folders.assets_folder(stand_ins, package.versions["robocasa"])
        if not found and stand_ins:
            report(f"Generating stand-in assets in {folder}.")
            write_stand_ins(package, folder)
        elif not found:
            report(f"Downloading RoboCasa's assets to {folder} (about 10 GB).")
            download_official(package, folder, lock)
        install = lookup.install_of(package, folder, stand_ins)
        if not (found and is_checked):
            report("Building a kitchen, as a check.")
            _try_scene(install, options.assets, lock)
        if not found:
            (folder / folders.READY).touch()
    report(f"RoboCasa {package.versions['robocasa']} is ready, with {options.assets} assets.")
    if stand_ins:
        report("Run with --assets stand-in. A result on them is not a RoboCasa365 score.")
    return install


def _try_scene(install: lookup.RoboCasaInstall, assets: str, lock: int) -> None:
    command = install.python, folders.SCRIPTS / "try_scene.py", folders.SERVER, assets
    # The bytecode that it writes saves seconds at every start.
    environ = {**install.environ, "PYTHONDONTWRITEBYTECODE": ""}
    run_program("build a kitchen", command, environ=environ, lock=lock, timeout_s=_CHECK_LIMIT_S)


@contextlib.contextmanager
def _locked(report: Callable[[str], object]) -> Iterator[int]:
    """Hold the lock that lets one set-up run at a time, and yield its descriptor."""
    root = folders.root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        file = (root / ".lock").open("a")
    except OSError as error:
        raise SetupError(
            f"Can't write to {root}: {error.strerror}. "
            f"Set {folders.ROOT_VARIABLE} to another folder."
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report("Waiting for another set-up of RoboCasa to finish.")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()
