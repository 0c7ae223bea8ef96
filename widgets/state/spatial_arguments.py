"""Find the world points and the pixels among any tool's arguments, by their shapes and names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from rpent_nb.env.camera import Point

_FAR_OFF = 1e6  # A coordinate this large is not drawn.
_MOST_PLACES = 100  # Of each kind, in one call.
_OPENING_WORDS = 4  # How much of a description says what its argument is.

# Words for what is not a place, though it may be two or three numbers.
_NOT_A_PLACE = frozenset(
    """
    offset delta displacement shift translation relative direction dir axis normal vector
    rotation orientation angle radian degree rpy euler roll quaternion quat
    velocity speed acceleration force torque gain stiffness weight action
    size shape extent dimension scale resolution range limit bound tolerance
    colour color rgb hsv id index indice joint
    """.split()  # noqa: SIM905 - a list would take a line for each word
)
_POINT_WORDS = frozenset({"xyz", "position", "pos", "point", "waypoint", "target", "pose"})
_PIXEL_WORDS = frozenset({"pixel", "px", "point", "click"})
_COLUMN_FIRST = frozenset({"xy", "uv"})  # Not [row, col], so a mark would be in the wrong place.


class WorldPoint(NamedTuple):
    """An argument that is a position in world metres, with a label such as `to` or `via[1]`."""

    label: str
    xyz: Point


class ImagePlace(NamedTuple):
    """An argument that is a pixel, or a region of an image.

    Attributes:
        label: The argument's name.
        corners: The row and column of the pixel, or of the region's two corners.
        camera: The camera whose image it is in, or None if the call does not say.
        step: That image is from after this many calls. -1 is just before the call.
    """

    label: str
    corners: tuple[tuple[float, float], ...]
    camera: str | None
    step: int


@dataclass(frozen=True)
class SpatialArguments:
    """The places that a call's arguments name.

    Attributes:
        points: Its world points.
        pixels: Its pixels and regions.
    """

    points: tuple[WorldPoint, ...] = ()
    pixels: tuple[ImagePlace, ...] = ()

    @classmethod
    def of(cls, arguments: Mapping[str, Any], schema: Mapping[str, Any] | None = None) -> Self:
        """Read a call's arguments. A bad call's may be any JSON.

        Args:
            arguments: The arguments, by name.
            schema: The JSON schema of the tool's arguments, for their descriptions and for the
                default `camera` and `step`. Without it, only names and shapes count.
        """
        points, pixels = [], []
        is_other_size = arguments.get("resolution") in ("high", "low")  # Than the panel's images.
        for place in _in_object(arguments, schema or {}, _Scope()):
            if isinstance(place, WorldPoint):
                points.append(place)
            elif not is_other_size:
                pixels.append(place)
            if max(len(points), len(pixels)) == _MOST_PLACES:
                break
        return cls(tuple(points), tuple(pixels))


@dataclass(frozen=True)
class _Scope:
    """What is known of a value from its own name and description, and from the values around it."""

    label: str = ""
    name_words: frozenset[str] = frozenset()
    description: str = ""
    camera: str | None = None
    step: int = -1
    is_world_frame: bool = True
    schema: Mapping[str, Any] = field(default_factory=dict)

    def member(self, name: str, schema: Mapping[str, Any]) -> Self:
        """Return the scope of an object's member."""
        declared = schema.get("properties", {}).get(name)
        label = f"{self.label}.{name}" if self.label else name
        if declared is None and (values := schema.get("additionalProperties")):
            # The keys of a dict are data, such as objects' names, and say nothing of its values.
            return replace(self, label=label, schema=values if isinstance(values, dict) else {})
        return replace(
            self,
            label=label,
            name_words=self.name_words | frozenset(_words(name)),
            description=(declared or {}).get("description", "").lower(),
            schema=declared or {},
        )

    @property
    def may_be_place(self) -> bool:
        if self.name_words & _NOT_A_PLACE:
            return False
        opening = _words(self.description)[:_OPENING_WORDS]
        says_place = self.name_words & (_POINT_WORDS | _PIXEL_WORDS) or opening[:1] == ["where"]
        return bool(says_place) or _NOT_A_PLACE.isdisjoint(opening)

    @property
    def says_pixel(self) -> bool:
        if self.name_words & _COLUMN_FIRST:
            return False
        return bool(self.name_words & _PIXEL_WORDS or re.search(r"pixel|\brow\b", self.description))

    @property
    def says_pose(self) -> bool:
        return "pose" in self.name_words or "x, y, z" in self.description

    def pixel(self, *corners: tuple[float, float]) -> ImagePlace:
        return ImagePlace(self.label, corners, self.camera, self.step)


def _words(text: str) -> list[str]:
    """Return the words of a name or a sentence, in lower case and the singular."""
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text))
    return [word if word in ("axis", "pos") else word.removesuffix("s") for word in words]


def _numbers(value: Any, *counts: int) -> list[float] | None:
    """Return a value if it is a list of sane numbers, with one of some lengths."""
    if not (isinstance(value, list | tuple) and len(value) in counts):
        return None
    plain = all(type(item) in (int, float) and abs(item) < _FAR_OFF for item in value)
    return list(value) if plain else None


def _in_value(value: Any, scope: _Scope) -> Iterator[WorldPoint | ImagePlace]:
    if not isinstance(value, dict | list | tuple) or not scope.may_be_place:
        return
    if isinstance(value, dict):
        yield from _in_object(value, scope.schema, scope)
    elif xyz := _numbers(value, 3) or (scope.says_pose and _numbers(value, 4, 6, 7)):
        counts_things = scope.schema.get("items", {}).get("type") == "integer"
        if scope.is_world_frame and not counts_things:
            yield WorldPoint(scope.label, (xyz[0], xyz[1], xyz[2]))
    elif pair := _numbers(value, 2):
        has_camera = scope.camera is not None and not scope.name_words & _COLUMN_FIRST
        is_whole = all(float(number).is_integer() for number in pair)
        # Two small fractions are more likely metres than a pixel.
        if (scope.says_pixel and (is_whole or max(pair) > 2)) or (has_camera and is_whole):
            yield scope.pixel((pair[0], pair[1]))
    else:
        items = scope.schema.get("items", {})
        for index, item in enumerate(value[:_MOST_PLACES]):
            yield from _in_value(
                item, replace(scope, label=f"{scope.label}[{index}]", schema=items)
            )


def _in_object(
    given: Mapping[str, Any], schema: Mapping[str, Any], scope: _Scope
) -> Iterator[WorldPoint | ImagePlace]:
    defaults = {name: one.get("default") for name, one in schema.get("properties", {}).items()}
    values = defaults | {name: value for name, value in given.items() if value is not None}
    if isinstance(camera := values.get("camera"), str):
        scope = replace(scope, camera=camera)
    if type(step := values.get("step")) is int:
        scope = replace(scope, step=step)
    if values.get("relative") is True or values.get("frame") not in (None, "world"):
        scope = replace(scope, is_world_frame=False)
    for name, value in given.items():
        member = scope.member(name, schema)
        yield from _spread_over(values, name, member)
        yield from _in_value(value, member)


def _spread_over(
    values: Mapping[str, Any], name: str, scope: _Scope
) -> Iterator[WorldPoint | ImagePlace]:
    """Yield the place that begins with one argument and goes on in others, as `x`, `y`, `z` do."""
    parts = name.split("_")

    def siblings(*axes: str) -> list[Any]:
        return [values.get("_".join(a if p == axes[0] else p for p in parts)) for a in axes]

    def labelled(axis: str, whole: str) -> _Scope:
        rest = "_".join(part for part in parts if part != axis)
        return replace(scope, label=(scope.label.removesuffix(name) + rest).rstrip(".") or whole)

    if name == "row_range":
        rows, cols = (_numbers(value, 2) for value in siblings("row", "col"))
        if rows and cols:
            yield scope.pixel((rows[0], cols[0]), (rows[1], cols[1]))
    elif "row" in parts and scope.may_be_place:
        if pair := _numbers(siblings("row", "col"), 2) or _numbers(siblings("row", "column"), 2):
            yield labelled("row", "pixel").pixel((pair[0], pair[1]))
    elif "x" in parts and scope.may_be_place:
        xyz = _numbers(siblings("x", "y", "z"), 3)
        if xyz and scope.is_world_frame:
            yield WorldPoint(labelled("x", "xyz").label, (xyz[0], xyz[1], xyz[2]))
