"""Write stand-in objects for each of RoboCasa's categories.

`objects.csv` gives a category's shape, its size in the scene and its colors. The sizes are
model-written guesses at everyday things, narrowed where a Panda's 8 cm gripper must hold them.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb.robots.robocasa.stand_ins import shapes
from rpent_nb.robots.robocasa.stand_ins.mjcf import Color, StandInModel, shade

# The (size, brightness) of each instance. RoboCasa gives the later half to the split `target`.
_INSTANCES = ((0.97, 1.08), (1.03, 0.85), (1.0, 1.0), (0.94, 0.92))
# Some tasks ask for an instance by its number.
_NUMBERS = {"objaverse/kiwi": (0, 1, 2, 6), "aigen_objs/knife": (0, 1, 2, 8)}
_UNLISTED = "apple"  # stands in for a category that a later RoboCasa adds


def write_objects(folder: Path, categories: list[dict[str, Any]]) -> None:
    """Write four instances of each category into RoboCasa's `objects` folder.

    Args:
        folder: That folder.
        categories: For each category and source of models: its `name`, `folder`, `scale`, the
            instances that it must `exclude`, and whether it is the `lid` of another.
    """
    with Path(__file__).with_name("objects.csv").open(encoding="utf-8") as file:
        looks = {row["category"]: row for row in csv.DictReader(file)}
    for category in categories:
        look = looks.get(category["name"], looks[_UNLISTED])
        names = _instance_names(category, categories)
        for name, (growth, brightness) in zip(names, _INSTANCES, strict=False):
            place = folder / category["folder"] / name
            if category["lid"]:
                place /= "lid"
            size = [growth * float(look[f"{axis}_cm"]) / 100 for axis in "xyz"]
            poses = {"model.xml": size}
            if category["name"] == "sandwich_bread":  # stands on its edge in a toaster
                poses["model_upright.xml"] = size[::-1]
            for file_name, posed in poses.items():
                model = StandInModel(loose=True)
                colors = [shade(_color(look[key]), brightness) for key in ("color", "accent")]
                getattr(shapes, look["shape"])(model, posed, *colors)
                model.save(place / file_name, "bbox", 1 / float(np.mean(category["scale"])))


def _instance_names(category: dict[str, Any], categories: list[dict[str, Any]]) -> list[str]:
    """Name instances so that, where categories share a folder, each gets its own if it can."""
    stem = Path(category["folder"]).name
    names = [f"{stem}_{index}" for index in _NUMBERS.get(category["folder"], range(40))]
    names = [name for name in names if name not in category["exclude"]]
    sharing = [o for o in categories if o["folder"] == category["folder"] and o is not category]
    own = [name for name in names if all(name in other["exclude"] for other in sharing)]
    return own or names


def _color(hex_digits: str) -> Color:
    return tuple(part / 255 for part in bytes.fromhex(hex_digits))
