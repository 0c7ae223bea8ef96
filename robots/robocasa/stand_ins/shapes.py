"""The shapes of stand-in objects.

Each function adds a shape that stands on z = 0, given its size (x, y, z) and two colors. Round
things collide as cylinders or boxes, so that they stay where RoboCasa puts them.
"""

from collections.abc import Callable

from rpent_nb.robots.robocasa.stand_ins.mjcf import (
    CHROME,
    Color,
    Part,
    Point,
    Span,
    StandInModel,
    around,
)

Shape = Callable[[StandInModel, Point, Color, Color], None]

_WALL_M = 0.006


def add_vessel(
    part: Part, foot: float, rim: float, z: Span, color: Color, at: Span = (0, 0)
) -> None:
    """Add an open, round container, given its radii at the foot and at the rim."""
    floor = z[0] + _WALL_M
    outside = [(0, z[0]), (foot, z[0]), (rim, z[1])]
    part.lathe([*outside, (rim - _WALL_M, z[1]), (foot - _WALL_M, floor), (0, floor)], color, at)
    part.cylinder((*at, z[0] + _WALL_M / 2), foot, _WALL_M, None)
    part.ring((foot, z[0] + _WALL_M / 2), (rim, z[1] - _WALL_M / 2), _WALL_M, at)


def lump(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """An ellipsoid."""
    x, y, z = size
    model.ellipsoid((0, 0, z / 2), size, color)
    if x == y:
        model.cylinder((0, 0, z / 2), 0.46 * x, z, None)
    else:
        model.box(around(0.9 * x), around(0.85 * y), (0, z), None)


def fruit(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """An ellipsoid with a stem: on top if it is round, else at one end."""
    x, y, z = size
    lump(model, size, color, accent)
    if x == y:
        model.ellipsoid((0, 0, 0.97 * z), (0.3 * x, 0.3 * x, 0.1 * z), accent)
    else:
        model.ellipsoid((0, 0.45 * y, z / 2), (0.55 * x, 0.16 * y, 0.55 * z), accent)


def capped(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A dome on a narrower foot, as a mushroom, broccoli or a cupcake."""
    x, _, z = size
    model.cylinder((0, 0, 0.3 * z), 0.3 * x, 0.6 * z, accent, solid=False)
    model.ellipsoid((0, 0, 0.7 * z), (x, x, 0.6 * z), color)
    model.cylinder((0, 0, z / 2), 0.42 * x, z, None)


def block(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A box, with a label around it."""
    x, y, z = size
    model.box(around(x), around(y), (0, z), color)
    if accent != color:
        label = around(x + 0.001), around(0.7 * y), (0.3 * z, 0.75 * z)
        if z < min(x, y):
            label = around(x + 0.001), around(0.5 * y), (0.1 * z, z + 0.0005)
        model.box(*label, accent, solid=False)


def disc(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A flat cylinder with a topping."""
    x, _, z = size
    model.cylinder((0, 0, z / 2), x / 2, z, color)
    model.cylinder((0, 0, z), 0.42 * x, 0.001, accent, solid=False)


def torus(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A ring, as a donut."""
    radius, z = size[0] / 2, size[2]
    profile = [(0.5, 0), (0.8, 0), (1, 0.3), (1, 0.7), (0.8, 1), (0.5, 1), (0.3, 0.5), (0.5, 0)]
    model.lathe([(radius * r, z * h) for r, h in profile], color)
    model.cylinder((0, 0, z / 2), 0.95 * radius, z, None)


def can(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A cylinder with a lid."""
    x, _, z = size
    model.cylinder((0, 0, 0.44 * z), x / 2, 0.88 * z, color, solid=False)
    model.cylinder((0, 0, 0.94 * z), 0.47 * x, 0.12 * z, accent, solid=False)
    model.cylinder((0, 0, z / 2), x / 2, z, None)


def bottle(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A bottle with a label and a cap."""
    radius, z = size[0] / 2, size[2]
    profile = [(0, 0), (1, 0), (1, 0.6), (0.85, 0.69), (0.42, 0.8), (0.4, 0.93), (0, 0.93)]
    model.lathe([(radius * r, z * h) for r, h in profile], color)
    model.cylinder((0, 0, 0.35 * z), radius + 0.0005, 0.28 * z, accent, solid=False)
    model.cylinder((0, 0, 0.95 * z), 0.45 * radius, 0.1 * z, accent, solid=False)
    model.cylinder((0, 0, 0.34 * z), radius, 0.68 * z, None)
    model.cylinder((0, 0, 0.84 * z), 0.45 * radius, 0.32 * z, None)


def bowl(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A round container that widens upward. A low one is a plate."""
    x, _, z = size
    add_vessel(model, (0.38 if z < 0.2 * x else 0.3) * x, x / 2, (0, z), color)
    model.region("int", around(0.7 * x), around(0.7 * x), (_WALL_M, z))


def cup(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A round container with a steep wall."""
    x, _, z = size
    add_vessel(model, 0.44 * x, x / 2, (0, z), color)
    model.region("int", around(0.7 * x), around(0.7 * x), (_WALL_M, z))
    model.liquid(0.44 * x - _WALL_M, (_WALL_M, 0.6 * z))


def mug(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A cup with an upright handle."""
    x, _, z = size
    cup(model, size, color, accent)
    grip = x / 2 + 0.02, x / 2 + 0.028
    model.box(grip, around(0.012), (0.25 * z, 0.85 * z), accent)
    for height in 0.25 * z + 0.004, 0.85 * z - 0.004:
        model.box((0.45 * x, grip[0]), around(0.012), around(0.008, height), accent, solid=False)


def pan(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A cup with a long handle toward the front. Its y size includes the handle."""
    x, y, z = size
    cup(model, size, color, accent)
    model.box(around(0.022), (x / 2 - y, _WALL_M - x / 2), (z - 0.016, z), accent)
    model.anchor((0, 0, z + 0.018))


def pot(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A cup with a short handle on each side."""
    x, _, z = size
    cup(model, size, color, accent)
    for side in -1, 1:
        reach = side * (x / 2 - _WALL_M), side * (x / 2 + 0.03)
        model.box(reach, around(0.05), (z - 0.025, z - 0.013), accent)


def lid(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A disc with a knob."""
    x, _, z = size
    model.cylinder((0, 0, 0.004), x / 2, 0.008, color)
    model.cylinder((0, 0, z / 2 + 0.004), 0.014, z - 0.008, accent)


def kettle(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A round pot with a spout, and a handle over it."""
    radius, z = size[0] / 2, size[2]
    profile = [(0, 0), (0.9, 0), (1, 0.15), (0.9, 0.45), (0.5, 0.62), (0, 0.66)]
    model.lathe([(radius * r, z * h) for r, h in profile], color)
    model.cylinder((0, 0, 0.3 * z), 0.92 * radius, 0.6 * z, None)
    model.cylinder((0, radius, 0.45 * z), 0.011, 0.06, color, "y", solid=False)
    model.box(around(0.018), around(1.3 * radius), (z - 0.014, z), accent)
    for y in around(1.2 * radius):
        model.box(around(0.014), around(0.008, y), (0.5 * z, z - 0.014), accent)


def tray(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """An open, rectangular container."""
    x, y, z = size
    model.shell(around(x), around(y), (0, z), _WALL_M, color, "top")
    model.region("int", around(x - 2 * _WALL_M), around(y - 2 * _WALL_M), (_WALL_M, z))


def rod(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A cylinder on its side, with thinner ends."""
    x, y, z = size
    model.cylinder((0, 0, z / 2), x / 2, 0.7 * y, color, "y", solid=False)
    model.cylinder((0, 0, z / 2), x / 4, y, accent, "y", solid=False)
    model.box(around(0.9 * x), around(y), (0, z), None)


def spoon(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A handle with a rounded head."""
    x, y, z = size
    model.box(around(0.016), (-y / 2, 0.25 * y), (0, min(z, 0.014)), accent)
    model.ellipsoid((0, 0.35 * y, z / 2), (x, 0.3 * y, z), color)
    model.box(around(0.8 * x), (0.22 * y, 0.48 * y), (0, z), None)


def blade(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A handle with a flat head, as a knife or a spatula."""
    x, y, z = size
    model.box(around(0.018), (-y / 2, 0.05 * y), (0, z), accent)
    model.box(around(x), (0.05 * y, y / 2), (0, 0.005), color)


def fork(model: StandInModel, size: Point, color: Color, accent: Color) -> None:
    """A handle with three tines."""
    x, y, z = size
    model.box(around(0.014), (-y / 2, 0.2 * y), (0, z), accent)
    model.box(around(x), (0.2 * y, 0.28 * y), (0, 0.005), CHROME, solid=False)
    for tine in -0.4 * x, 0, 0.4 * x:
        model.box(around(0.2 * x, tine), (0.28 * y, y / 2), (0, 0.005), color, solid=False)
    model.box(around(x), (0.2 * y, y / 2), (0, 0.005), None)
