"""Write small MJCF models in the form that RoboCasa reads.

Lengths are in meters. A model's front faces -y, and z is up. Every body lies at the model's
origin, because RoboCasa reads a region's place from its geom alone.
"""

import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

Color = tuple[float, ...]
Span = tuple[float, float]
Point = Sequence[float]

STEEL = (0.72, 0.73, 0.75)
CHROME = (0.86, 0.87, 0.89)
WHITE = (0.93, 0.93, 0.91)
CHARCOAL = (0.2, 0.21, 0.23)
BLACK = (0.06, 0.06, 0.07)
WOOD = (0.72, 0.53, 0.32)
GLASS = (0.78, 0.88, 0.93, 0.45)
RED = (0.78, 0.13, 0.11)
GREEN = (0.25, 0.55, 0.2)

_SIDES = 20  # of a surface of revolution
_QUATS = {"x": (0.5**0.5, 0, 0.5**0.5, 0), "y": (0.5**0.5, 0.5**0.5, 0, 0), "z": (1, 0, 0, 0)}


def around(width: float, center: float = 0.0) -> Span:
    """Return the span of that width around a center."""
    return center - width / 2, center + width / 2


def shade(color: Color, factor: float) -> Color:
    """Return a color made darker or lighter, with the same opacity."""
    return (*(min(1.0, part * factor) for part in color[:3]), *color[3:])


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value:.5g}" for value in values)


def _rgba(color: Color) -> str:
    return _text((*color, 1.0)[:4])


def _numbers(element: ET.Element, key: str) -> np.ndarray:
    return np.array(element.attrib[key].split(), float)


class Part:
    """One body of a model, to which shapes are added.

    A shape with a color is drawn, and one that is `solid` collides. Its `name` goes to the geom
    that collides.
    """

    def __init__(self, model: "StandInModel", element: ET.Element) -> None:
        self._model = model
        self._element = element

    def box(
        self, x: Span, y: Span, z: Span, color: Color | None, *, solid: bool = True, name: str = ""
    ) -> None:
        """Add a box between those bounds."""
        low, high = np.sort([x, y, z]).T
        self._model.include(low, high)
        self._shape("box", (low + high) / 2, (high - low) / 2, _QUATS["z"], color, solid, name)

    def cylinder(
        self,
        center: Point,
        radius: float,
        length: float,
        color: Color | None,
        axis: str = "z",
        *,
        solid: bool = True,
        name: str = "",
    ) -> None:
        """Add a cylinder along the x, y or z axis."""
        half = np.array([length / 2 if each == axis else radius for each in "xyz"])
        self._model.include(center - half, center + half)
        self._shape("cylinder", center, (radius, length / 2), _QUATS[axis], color, solid, name)

    def ellipsoid(self, center: Point, size: Point, color: Color) -> None:
        """Draw an ellipsoid with those diameters."""
        half = np.array(size) / 2
        self._model.include(center - half, center + half)
        self._shape("ellipsoid", center, half, _QUATS["z"], color, False, "")

    def lathe(self, profile: Sequence[Span], color: Color, at: Span = (0, 0)) -> None:
        """Draw a surface of revolution from (radius, z) pairs, from the bottom up the outside."""
        angles = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
        radii, heights = np.array(profile).T
        radii = np.maximum(radii, 1e-4)
        x, y = np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles))
        points = np.stack([x, y, np.broadcast_to(heights[:, None], x.shape)], -1).reshape(-1, 3)
        here = np.arange(len(points) - _SIDES)
        beside = here - here % _SIDES + (here + 1) % _SIDES
        faces = np.stack([here, beside, beside + _SIDES, here, beside + _SIDES, here + _SIDES], -1)
        place = np.array([*at, 0])
        self._model.include(points.min(0) + place, points.max(0) + place)
        mesh = self._model.add_mesh(points, faces)
        self._geom(type="mesh", mesh=mesh, pos=_text(place), rgba=_rgba(color))

    def ring(self, bottom: Span, top: Span, thickness: float, at: Span = (0, 0)) -> None:
        """Add the colliding wall of a round vessel, from one (radius, z) to another."""
        count = 8
        (r0, z0), (r1, z1) = bottom, top
        lean = np.arctan2(r1 - r0, z1 - z0) / 2
        radius = (r0 + r1 - thickness) / 2
        half = thickness / 2, radius * np.tan(np.pi / count), np.hypot(r1 - r0, z1 - z0) / 2
        for yaw in np.arange(count) * 2 * np.pi / count:
            center = at[0] + radius * np.cos(yaw), at[1] + radius * np.sin(yaw), (z0 + z1) / 2
            cos, sin = np.cos(yaw / 2), np.sin(yaw / 2)
            quat = cos * np.cos(lean), -sin * np.sin(lean), cos * np.sin(lean), sin * np.cos(lean)
            self._shape("box", center, half, quat, None, True, "")

    def shell(self, x: Span, y: Span, z: Span, wall: float, color: Color, opening: str) -> None:
        """Add a hollow box that is open at the `front` or at the `top`."""
        inner_x = x[0] + wall, x[1] - wall
        self.box((x[0], inner_x[0]), y, z, color)
        self.box((inner_x[1], x[1]), y, z, color)
        self.box(inner_x, (y[1] - wall, y[1]), z, color)
        inner_y = y[0], y[1] - wall
        self.box(inner_x, inner_y, (z[0], z[0] + wall), color)
        if opening == "front":
            self.box(inner_x, inner_y, (z[1] - wall, z[1]), color)
        else:
            self.box(inner_x, (y[0], y[0] + wall), (z[0] + wall, z[1]), color)

    def handle(
        self, center: Point, length: float, axis: str, reach: float = 0.045, name: str = ""
    ) -> None:
        """Add a bar on two posts, `reach` in front of a point on a door."""
        x, y, z = center
        self.cylinder((x, y - reach, z), 0.01, length, CHROME, axis, name=name)
        for offset in around(0.8 * length):
            post = (x + offset, z) if axis == "x" else (x, z + offset)
            self.cylinder((post[0], y - reach / 2, post[1]), 0.007, reach, CHROME, "y")

    def region(self, name: str, x: Span, y: Span, z: Span) -> None:
        """Mark a space in which RoboCasa places objects or looks for them."""
        low, high = np.array([x, y, z]).T
        place, size = _text((low + high) / 2), _text((high - low) / 2)
        self._geom(name=f"reg_{name}", type="box", pos=place, size=size, rgba="0 1 0 0")

    def liquid(self, radius: float, z: Span) -> None:
        """Fill a vessel with a liquid, invisible until a task gives it a color."""
        place, size = _text((0, 0, sum(z) / 2)), _text((radius, (z[1] - z[0]) / 2))
        self._geom(name="liquid", type="cylinder", pos=place, size=size, rgba="0 0 1 0")

    def site(self, name: str, at: Point, size: Span = (0.01, 0.001), color: Color = BLACK) -> None:
        """Add an upright cylindrical site, invisible until RoboCasa shows it."""
        attributes = {"pos": _text(at), "size": _text(size), "rgba": _rgba((*color[:3], 0))}
        ET.SubElement(self._element, "site", attributes, name=name, type="cylinder")

    def moving(
        self,
        name: str,
        kind: str,
        axis: Point,
        limits: Span,
        at: Point = (0, 0, 0),
        *,
        friction: float = 1.0,
        stiffness: float = 0.0,
        joint: str = "",
    ) -> "Part":
        """Add a body on a `hinge` or `slide` joint, named `joint` or else `NAME_joint`."""
        body = self.fixed(name)
        body.joint(joint or f"{name}_joint", kind, axis, limits, at, friction, stiffness)
        return body

    def fixed(self, name: str) -> "Part":
        """Add a body that has no joint yet."""
        return Part(self._model, ET.SubElement(self._element, "body", name=name))

    def joint(
        self,
        name: str,
        kind: str,
        axis: Point,
        limits: Span,
        at: Point,
        friction: float,
        stiffness: float = 0.0,
    ) -> None:
        """Add a joint that stays where it is left, or springs back if it has stiffness."""
        numbers = {"axis": axis, "range": limits, "pos": at}
        numbers |= {"frictionloss": [friction], "damping": [friction], "stiffness": [stiffness]}
        attributes = {key: _text(values) for key, values in numbers.items()}
        # With the default impedance, friction lets a door creep open under its own weight.
        attributes |= {"armature": "0.01", "solimpfriction": "0.9999 0.9999 0.001"}
        ET.SubElement(self._element, "joint", attributes, name=name, type=kind, limited="true")

    def _shape(
        self,
        kind: str,
        center: Iterable[float],
        size: Iterable[float],
        quat: Point,
        color: Color | None,
        solid: bool,
        name: str,
    ) -> None:
        shape = {"type": kind, "pos": _text(center), "size": _text(size), "quat": _text(quat)}
        if color is not None:
            self._geom(**shape, rgba=_rgba(color))
        if solid:
            if name:
                shape["name"] = name
            # The parts of built-in fixtures collide with everything but each other.
            affinity = "1" if self._model.loose else "0"
            shape |= {"group": "0", "contype": "1", "conaffinity": affinity, "density": "100"}
            ET.SubElement(self._element, "geom", shape, rgba="0.5 0 0 0.5")

    def _geom(self, **attributes: str) -> None:
        ET.SubElement(self._element, "geom", attributes, group="1", contype="0", conaffinity="0")


class StandInModel(Part):
    """A fixture or an object: its main body, and the file that holds it.

    Args:
        bounds: A fixture's outline as (width, depth, height), from z = 0 up, by which RoboCasa
            fits it into a layout. Handles and faucets reach beyond it. By default, all its shapes.
        loose: Whether it moves freely.
    """

    def __init__(self, bounds: Point | None = None, *, loose: bool = False) -> None:
        self.loose = loose
        self._bounds = bounds
        self._low, self._high = np.full(3, np.inf), np.full(3, -np.inf)
        self._root = ET.Element("mujoco", model="stand_in")
        self._assets = ET.SubElement(self._root, "asset")
        self._outer = ET.SubElement(ET.SubElement(self._root, "worldbody"), "body")
        super().__init__(self, ET.SubElement(self._outer, "body", name="object"))

    def include(self, low: np.ndarray, high: np.ndarray) -> None:
        """Grow the bounding box to hold two corners."""
        self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)

    def add_mesh(self, points: np.ndarray, faces: np.ndarray) -> str:
        """Store a mesh in the model, and return its name."""
        name = f"mesh{len(self._assets)}"
        vertex, face = _text(points.ravel().tolist()), " ".join(map(str, faces.ravel().tolist()))
        ET.SubElement(self._assets, "mesh", name=name, vertex=vertex, face=face)
        return name

    def anchor(self, at: Point) -> None:
        """Mark where the center of this model's lid goes."""
        Part(self, self._outer).site("anchor_site", at)

    def save(self, path: Path, outline: str, scale: float = 1.0) -> None:
        """Write the model, with its origin at half its height. Call it once.

        Args:
            path: The XML file.
            outline: The name of the region around it: `main` for a fixture, `bbox` for an object.
            scale: A factor for every length.
        """
        if self._bounds is None:
            x, y, z = zip(self._low, self._high, strict=True)
        else:
            x, y, z = around(self._bounds[0]), around(self._bounds[1]), (0, self._bounds[2])
        self.region(outline, x, y, z)
        center = np.array([0, 0, sum(z) / 2])
        for element in self._outer.iter():
            if "pos" in element.attrib:
                element.set("pos", _text((_numbers(element, "pos") - center) * scale))
            if "size" in element.attrib:
                element.set("size", _text(_numbers(element, "size") * scale))
        for mesh in self._assets:
            mesh.set("scale", _text([scale] * 3))
        path.parent.mkdir(parents=True, exist_ok=True)
        ET.ElementTree(self._root).write(path)
