"""Write stand-in fixtures, and point RoboCasa's registry of fixtures at them.

The registry maps the names that a style uses, such as `Sink025`, to a model and its size. The
layouts and the styles stay as they are.
"""

import json
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rpent_nb.robots.robocasa.stand_ins import accessories, appliances, shapes, small_appliances
from rpent_nb.robots.robocasa.stand_ins.accessories import simple
from rpent_nb.robots.robocasa.stand_ins.cabinets import cabinet_entry, write_door
from rpent_nb.robots.robocasa.stand_ins.mjcf import STEEL, WHITE, Color, StandInModel

Entries = dict[str, dict[str, Any]]

_FINISHES = {"steel": STEEL, "white": WHITE, "charcoal": (0.33, 0.34, 0.37)}
_SPICE = partial(simple, shape=shapes.can, size=(0.05, 0.05, 0.11))
_BOTTLE = partial(simple, shape=shapes.bottle, size=(0.06, 0.06, 0.2))
_BUILDERS: dict[str, Callable[[Color], StandInModel]] = {
    "sink": appliances.sink,
    "stove": appliances.stove,
    "stove_wide": partial(appliances.stove, width=0.91),
    "stovetop": appliances.stovetop,
    "oven": appliances.oven,
    "dishwasher": appliances.dishwasher,
    "microwave": appliances.microwave,
    "hood": appliances.hood,
    "fridge_side_by_side": partial(appliances.fridge, kind="side_by_side"),
    "fridge_french_door": partial(appliances.fridge, kind="french_door"),
    "fridge_bottom_freezer": partial(appliances.fridge, kind="bottom_freezer"),
    "coffee_machine": small_appliances.coffee_machine,
    "toaster": small_appliances.toaster,
    "toaster_oven": small_appliances.toaster_oven,
    "blender": small_appliances.blender,
    "blender_lid": small_appliances.blender_lid,
    "stand_mixer": small_appliances.stand_mixer,
    "electric_kettle": small_appliances.electric_kettle,
    "stool": accessories.stool,
    "plant": accessories.plant,
    "flower_vase": accessories.plant,
    "paper_towel": accessories.paper_towel,
    "knife_block": accessories.knife_block,
    "utensil_set": accessories.utensil_set,
    "utensil_rack": accessories.utensil_rack,
    "dish_rack": accessories.dish_rack,
    "digital_scale": accessories.digital_scale,
    "window": accessories.window,
    "jar": accessories.jar,
    "jar_lid": partial(simple, shape=shapes.lid, size=(0.1, 0.1, 0.03), loose=True),
    "fruit_bowl": partial(simple, shape=shapes.bowl, size=(0.26, 0.26, 0.09)),
    "tiered_basket": partial(simple, shape=shapes.tray, size=(0.26, 0.2, 0.1)),
    "glass_cup": partial(simple, shape=shapes.cup, size=(0.08, 0.08, 0.11)),
    **dict.fromkeys(("soap_dispenser", "oil_bottle", "vinegar_bottle"), _BOTTLE),
    **dict.fromkeys(("salt_shaker", "pepper_shaker", "candle"), _SPICE),
    **dict.fromkeys(("cinnamon", "paprika", "turmeric"), _SPICE),
}
_BUILDERS |= {
    "double_sink": partial(appliances.sink, basins=2),
    "double_toaster": partial(small_appliances.toaster, pairs=2),
    "double_toaster_oven": partial(small_appliances.toaster_oven, racks=2),
}


def write_fixtures(
    folder: Path, registry: dict[str, Entries], doubles: dict[str, list[str]]
) -> None:
    """Write the models, and a registry that names them, under the assets' folder.

    Args:
        folder: The assets' folder.
        registry: RoboCasa's own registry: the entries of each kind of fixture.
        doubles: By kind, the entries that have two basins, pairs of slots or racks.
    """
    write_door(folder)
    for model, build in _BUILDERS.items():
        for finish, color in _FINISHES.items():
            build(color).save(folder / _model_folder(model, finish) / "model.xml", "main")
    for kind, entries in registry.items():
        if kind == "cabinet":
            entries = {name: cabinet_entry(entry) for name, entry in entries.items()}
        elif kind in _BUILDERS:
            models = dict.fromkeys(doubles.get(kind, ()), f"double_{kind}")
            entries = {
                name: _entry(models.get(name, kind), name, entry) for name, entry in entries.items()
            }
        else:
            continue
        path = folder / "fixtures" / "fixture_registry" / f"{kind}.yaml"
        path.write_text(json.dumps(entries), encoding="utf-8")  # JSON is YAML


def _model_folder(model: str, finish: str) -> str:
    return f"fixtures/stand_ins/{model}_{finish}"


def _entry(model: str, name: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Give an entry a stand-in's model, at the size that it was made in."""
    finishes = ["steel", *_FINISHES]
    finish = finishes[zlib.crc32(name.encode()) % len(finishes)]
    kept = {key: value for key, value in entry.items() if key not in ("size", "max_size")}
    if model == "window":
        kept["exclude_background"] = True
    return kept | {"xml": _model_folder(model, finish)}
