"""Where RoboCasa's environment and assets are kept.

A folder's name holds a hash of what it was made from, so an upgrade never changes one that a
running sweep uses. A folder counts only once it has its `READY` file.
"""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from rpent_nb._util.disk_cache import content_hash

ROOT_VARIABLE = "RPENT_ROBOCASA_DIR"
ASSETS_VARIABLE = "ROBOCASA_ASSETS_PATH"
READY = ".ready"
LOCK_FILE = Path(__file__).with_name("requirements.lock")
SCRIPTS = Path(__file__).with_name("scripts")
SERVER = Path(__file__).parents[1] / "server"


def root() -> Path:
    """Return the folder that holds it all: `RPENT_ROBOCASA_DIR`, or one in the user's data."""
    named = os.environ.get(ROOT_VARIABLE, "").strip()
    return (
        Path(named or platformdirs.user_data_path("rpent-nb") / "robocasa").expanduser().absolute()
    )


def environment_folder() -> Path:
    """Return the folder of the virtual environment that the lock describes."""
    return root() / f"env-{hash_files([LOCK_FILE])}"


def assets_folder(stand_ins: bool, robocasa_version: str) -> Path:
    """Return the folder of the assets that `rpent setup` generates or downloads."""
    if stand_ins:
        return root() / f"stand-ins-{robocasa_version}-{_generator_hash()}"
    return root() / f"official-{robocasa_version}"


def hash_files(paths: Iterable[Path]) -> str:
    """Return 12 hex digits that change when any of the files does."""
    return content_hash(*(path.read_bytes() for path in paths))[:12]


@functools.cache
def _generator_hash() -> str:
    generator = Path(__file__).parents[1] / "stand_ins"
    sources = [*sorted(generator.glob("*.py")), *sorted(generator.glob("*.csv"))]
    return hash_files([*sources, SCRIPTS / "list_needs.py"])
