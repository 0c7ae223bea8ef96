"""Compile an MJCF text to the very model that MuJoCo would, sooner and in less memory.

MuJoCo spends nearly all of its time on meshes that are only drawn, and on textures. Here each of
those is compiled on its own, on all cores, and cached. MuJoCo compiles the rest with tiny stand-ins
in their place, and the parts are then joined.
"""

import contextlib
import copy
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from rpent_nb._util import heap
from rpent_nb._util.disk_cache import DiskCache
from rpent_nb._util.threads import map_on_cores, meanwhile
from rpent_nb.env import loading
from rpent_nb.robots.mujoco_sim.models import part_cache, parts
from rpent_nb.robots.mujoco_sim.models.assets import Asset, CompiledAsset
from rpent_nb.robots.mujoco_sim.models.resizing import with_arrays
from rpent_nb.robots.mujoco_sim.setup import MUJOCO_VERSION

# A file with any other element or compiler setting is left to MuJoCo as a whole. With those, such
# as `default`, `frame` or `statistic`, an asset's own element does not tell how it is used.
_PLAIN_ELEMENTS = {
    *("mujoco", "compiler", "option", "flag", "size", "visual", "map", "asset", "mesh", "texture"),
    *("material", "worldbody", "body", "inertial", "joint", "freejoint", "geom", "site", "camera"),
    *("light", "contact", "pair", "exclude", "actuator", "motor", "position", "sensor", "force"),
    *("torque", "equality", "tendon", "fixed", "spatial", "weld", "connect"),
}
_PLAIN_SETTINGS = {"angle", "autolimits", "eulerseq", "inertiagrouprange", "meshdir", "texturedir"}
_ROBOSUITE_SETTINGS = {"angle": "radian", "inertiagrouprange": "0 0"}
_ANGLE_SETTINGS = ("angle", "eulerseq")
_POSE = ("pos", "quat", "euler", "axisangle", "xyaxes", "zaxis")
# A box whose principal axes are its own, so that MuJoCo does not move or turn it.
_STAND_IN_CORNERS = itertools.product((-0.01, 0.01), (-0.02, 0.02), (-0.03, 0.03))
_STAND_INS = {
    "mesh": {"vertex": " ".join(str(value) for corner in _STAND_IN_CORNERS for value in corner)},
    "texture": {"builtin": "flat", "width": "1", "height": "1"},
}


def compile_model(xml: str) -> mujoco.MjModel:
    """Return the model that `MjModel.from_xml_string` gives, byte for byte.

    Raises:
        ValueError: If MuJoCo can't compile it.
    """
    try:
        root = ElementTree.fromstring(xml)
        if mujoco.__version__ == MUJOCO_VERSION and _is_plain(root):
            return _compile_in_parts(root, xml)
    except (ElementTree.ParseError, OSError, ValueError, LookupError):
        pass  # MuJoCo reads the whole file below, and words any error.
    finally:
        heap.malloc_trim()
    return mujoco.MjModel.from_xml_string(xml)


@contextlib.contextmanager
def precompiling(file: Path) -> Iterator[None]:
    """Cache the assets of a part of a robosuite scene, for as long as a `with` block lasts.

    Args:
        file: The part's MJCF file. If it is not as expected, nothing is lost but the head start.
    """
    cache, block_ended = DiskCache(), threading.Event()

    def compile_assets() -> None:
        root = ElementTree.parse(file).getroot()
        ElementTree.SubElement(root, "compiler", _ROBOSUITE_SETTINGS)
        for element in root.findall("asset/*[@file]"):
            element.set("file", str(file.parent / element.attrib["file"]))
        for asset in _separable_assets(root).values():
            if cache.limit and not block_ended.is_set():
                asset.compiled(cache)

    with meanwhile(compile_assets):
        try:
            yield
        finally:
            block_ended.set()


def _separable_assets(root: Element) -> dict[Element, Asset]:
    """Return the meshes and textures that can be compiled on their own, by their elements."""
    settings = _settings(root)
    angles = {name: settings[name] for name in _ANGLE_SETTINGS if name in settings}
    assets = {}
    for element in root.findall("asset/*[@file]"):
        file = Path(element.attrib["file"])
        attributes = {k: v for k, v in element.items() if k not in ("name", "file")}
        if not file.is_absolute() or "name" not in element.attrib:
            continue
        if element.tag == "mesh":
            geoms = _geoms_showing(root, element).values()
            if all(_is_only_drawn(geom, settings) for geom in geoms):
                poses = [{k: v for k, v in geom.items() if k in _POSE} for geom in geoms]
                assets[element] = Asset("mesh", file, attributes, angles, poses)
        elif file.suffix == ".png" and attributes in ({}, {"type": "2d"}, {"type": "cube"}):
            assets[element] = Asset("texture", file, attributes)
    return assets


def _is_plain(root: Element) -> bool:
    return (
        {element.tag for element in root.iter()} <= _PLAIN_ELEMENTS
        and _settings(root).keys() <= _PLAIN_SETTINGS
        and len(root.findall("worldbody")) == 1
    )


def _settings(root: Element) -> dict[str, str]:
    return {name: value for element in root.findall("compiler") for name, value in element.items()}


def _geoms_showing(root: Element, mesh: Element) -> dict[int, Element]:
    """Return the geoms that use a mesh, by the ids that MuJoCo gives them."""
    bodies = (*root.findall("worldbody"), *root.iter("body"))
    geoms = (geom for body in bodies for geom in body.findall("geom"))
    return {i: geom for i, geom in enumerate(geoms) if geom.get("mesh") == mesh.get("name")}


def _is_only_drawn(geom: Element, settings: Mapping[str, str]) -> bool:
    """Return whether a geom neither collides, nor adds to its body's inertia or drag."""
    first, last = map(int, settings.get("inertiagrouprange", "0 5").split())
    return (
        (geom.get("type"), geom.get("contype"), geom.get("conaffinity")) == ("mesh", "0", "0")
        and not first <= int(geom.get("group", 0)) <= last
        and "fluidshape" not in geom.attrib
    )


def _compile_in_parts(root: Element, xml: str) -> mujoco.MjModel:
    cache = DiskCache()
    compiled = _compile_assets(_separable_assets(root), cache)
    small = _compile_with_stand_ins(root, compiled)
    elements = (*root.findall("asset/mesh"), *root.findall("asset/texture"))
    assets = [
        compiled.pop(element, CompiledAsset("", parts.row_counts(part), [], part))
        for element, part in zip(elements, parts.split(small), strict=True)
    ]
    counts = [asset.counts for asset in assets]
    waiting = dict(enumerate(assets))
    del assets

    def take(index: int) -> parts.Part:
        asset = waiting.pop(index)  # So that each part is freed once it has been copied.
        return asset.part or part_cache.load_part(asset.key, cache)

    model = parts.join(_with_paths(parts.skeleton_of(small), xml), counts, take)
    cache.trim()
    return model


def _compile_assets(
    assets: Mapping[Element, Asset], cache: DiskCache
) -> dict[Element, CompiledAsset]:
    """Compile each distinct asset once, the largest first."""
    distinct = {repr(asset): asset for asset in assets.values()}
    order = sorted(distinct, key=lambda name: -distinct[name].file.stat().st_size)
    done = itertools.count(1)

    def compile_one(name: str) -> CompiledAsset:
        compiled = distinct[name].compiled(cache)
        loading.report(f"meshes and textures, {next(done)} of {len(order)}")
        return compiled

    by_name = dict(zip(order, map_on_cores(compile_one, order), strict=True))
    return {element: by_name[repr(asset)] for element, asset in assets.items()}


def _compile_with_stand_ins(
    root: Element, compiled: Mapping[Element, CompiledAsset]
) -> mujoco.MjModel:
    """Compile a file with stand-ins for some assets. All else is as it is with the real ones."""
    geom_values = {}
    for element, asset in compiled.items():
        geoms = _geoms_showing(root, element) if element.tag == "mesh" else {}
        for (geom_id, geom), values in zip(geoms.items(), asset.geoms, strict=True):
            geom_values[geom_id] = values
            # From the final pose, MuJoCo tells whether the geom is in its body's frame.
            geom.attrib = {name: value for name, value in geom.items() if name not in _POSE}
            geom.attrib |= {name: _text(values[f"geom_{name}"]) for name in ("pos", "quat")}
        element.attrib = {"name": element.attrib["name"], **_STAND_INS[element.tag]}
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
    for geom_id, values in geom_values.items():
        for name, value in values.items():
            getattr(model, name)[geom_id] = value
    # The scene's extent follows from the geoms. A copy takes all else that this recomputes.
    measured = copy.copy(model)
    mujoco.mj_setConst(measured, mujoco.MjData(measured))
    for name in ("center", "extent", "meansize"):
        setattr(model.stat, name, getattr(measured.stat, name))
    return model


def _with_paths(skeleton: mujoco.MjModel, xml: str) -> mujoco.MjModel:
    """Return a skeleton that lists the files of the real assets, as MuJoCo spells them."""
    spec = mujoco.MjSpec.from_string(xml)
    paths = bytearray()

    def addresses(assets: Sequence[mujoco.MjsMesh | mujoco.MjsTexture]) -> Iterator[int]:
        for asset in assets:
            yield len(paths) if asset.file else -1
            if asset.file:
                paths.extend(asset.file.encode() + b"\0")

    meshes, textures = list(addresses(spec.meshes)), list(addresses(spec.textures))
    model = with_arrays(skeleton, {"paths": np.frombuffer(paths or b"\0", np.uint8)})
    model.mesh_pathadr[:], model.tex_pathadr[:] = meshes, textures
    return model


def _text(numbers: Sequence[float]) -> str:
    return " ".join(map(repr, numbers))
