"""The stand-in for cabinets' doors and handles. RoboCasa builds the rest of a cabinet itself."""

from pathlib import Path
from typing import Any

_DOOR = "CabinetDoorPanel001"
_DOOR_FILE = "fixtures/cabinets/cabinet_panels/CabinetDoorPanel001/model.xml"
# A framed door, which RoboCasa stretches to fit, and gives the style's texture. It collides as a
# box that is a little thinner, so that it does not touch its cabinet when shut.
_DOOR_XML = """<mujoco model="stand_in">
  <asset>
    <texture name="tex" type="cube" file="unset.png"/>
    <material name="mat" texture="tex" shininess="0.1" specular="0.2"/>
  </asset>
  <worldbody><body><body name="object">
    <geom name="reg_main" pos="0 0 0" size="1 1 1" rgba="0 1 0 0" {visual}/>
    <geom name="door" pos="0 0 0" size="1 0.97 1" type="box" group="0" rgba="0.5 0 0 0.5"/>
    <geom pos="0 0.3 0" size="0.82 0.7 0.86" material="mat" {visual}/>
    <geom pos="-0.91 0 0" size="0.09 1 1" material="mat" {visual}/>
    <geom pos="0.91 0 0" size="0.09 1 1" material="mat" {visual}/>
    <geom pos="0 0 -0.93" size="0.82 1 0.07" material="mat" {visual}/>
    <geom pos="0 0 0.93" size="0.82 1 0.07" material="mat" {visual}/>
  </body></body></worldbody>
</mujoco>
""".format(visual='type="box" group="1" contype="0" conaffinity="0"')


def write_door(folder: Path) -> None:
    """Write the door under the assets' folder."""
    path = folder / _DOOR_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_DOOR_XML, encoding="utf-8")


def cabinet_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Return an entry of the registry with the stand-in door, or RoboCasa's built-in bar handle."""
    if entry.get("handle_type", "bar") != "bar":
        return {"handle_type": "bar"}
    if entry.get("panel_type", "").startswith("CabinetDoorPanel"):
        return {"panel_type": _DOOR}
    return entry
