"""Fill a folder with assets: generated stand-ins, or the official download."""

import json
import os
import shutil
from pathlib import Path

from rpent_nb.errors import SetupError
from rpent_nb.robots.robocasa.install import folders
from rpent_nb.robots.robocasa.install.lookup import RoboCasaPackage, missing_official_parts
from rpent_nb.robots.robocasa.install.programs import run_program

# What comes with RoboCasa's code. A user's package may have gigabytes of downloads beside it.
_BUNDLED = (
    "arenas",
    "scenes",
    "fixtures/accessories",
    "fixtures/cabinets",
    "fixtures/counters",
    "fixtures/fixture_registry",
    "fixtures/handles",
)


def write_stand_ins(package: RoboCasaPackage, folder: Path) -> None:
    """Generate stand-in assets in a folder, in place of whatever it holds."""
    from rpent_nb.robots.robocasa.stand_ins.generate import generate_stand_ins

    command = package.python, folders.SCRIPTS / "list_needs.py", package.folder
    needs = json.loads(run_program("list RoboCasa's assets", command).splitlines()[-1])
    shutil.rmtree(folder, ignore_errors=True)
    for part in _BUNDLED:
        _copy_missing(package.bundled_assets / part, folder / part)
    generate_stand_ins(folder, needs)


def download_official(package: RoboCasaPackage, folder: Path, lock: int | None = None) -> None:
    """Download the official assets into a folder, apart from archives that it has already.

    Raises:
        SetupError: If an archive can't be fetched or unpacked.
    """
    _copy_missing(package.bundled_assets, folder)
    try:
        command = package.python, folders.SCRIPTS / "download.py", folder
        run_program("download RoboCasa's assets", command, lock=lock, show_output=True)
    except SetupError:
        raise SetupError(
            "Can't download RoboCasa's assets: its downloader failed, as it says above. Run this "
            "again to go on from the archives that are done, or use --assets stand-in."
        ) from None
    if missing := missing_official_parts(folder):
        raise SetupError(f"RoboCasa's download lacks {', '.join(missing)}. Delete {folder}.")


def _copy_missing(source: Path, target: Path) -> None:
    """Copy the files that a folder lacks, each whole or not at all, and writable."""
    for path in source.rglob("*"):
        copy = target / path.relative_to(source)
        if path.is_file() and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copyfile(path, copy.with_name(".partial")), copy)
