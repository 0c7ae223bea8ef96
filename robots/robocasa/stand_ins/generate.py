"""Generate a whole folder of stand-in assets."""

from pathlib import Path
from typing import Any

from rpent_nb.robots.robocasa.stand_ins.fixtures import write_fixtures
from rpent_nb.robots.robocasa.stand_ins.objects import write_objects
from rpent_nb.robots.robocasa.stand_ins.textures import write_texture


def generate_stand_ins(folder: Path, needs: dict[str, Any]) -> None:
    """Add textures, fixtures and objects to a copy of the files that come with RoboCasa.

    Args:
        folder: The folder that `ROBOCASA_ASSETS_PATH` will name.
        needs: What RoboCasa asks for, from `install/scripts/list_needs.py`.
    """
    for name in needs["textures"]:
        write_texture(folder, name)
    write_fixtures(folder, needs["registry"], needs["doubles"])
    write_objects(folder / "objects", needs["categories"])
