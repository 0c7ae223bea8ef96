"""Stand-ins for the built-in appliances, with the joints, regions and sites that RoboCasa names.

Each function takes the color of the housing.
"""

import itertools

import numpy as np

from rpent_nb.robots.robocasa.stand_ins.mjcf import (
    BLACK,
    CHARCOAL,
    CHROME,
    GREEN,
    RED,
    STEEL,
    WHITE,
    Color,
    Part,
    Point,
    Span,
    StandInModel,
    around,
    shade,
)

_QUARTER = np.pi / 2
_DISPLAY = (0.3, 0.75, 0.85)
_DARK_GLASS = (0.05, 0.06, 0.08, 0.8)


def add_knob(model: Part, name: str, at: Point, axis: str = "y", radius: float = 0.02) -> None:
    """Add a knob with a grip, on a front (`axis` y) or on a top (`axis` z)."""
    out = np.array([0, -1, 0] if axis == "y" else [0, 0, 1])
    knob = model.moving(f"knob_{name}", "hinge", out.tolist(), (0, 2.6), at, friction=0.05)
    knob.cylinder(at + 0.006 * out, radius, 0.012, CHARCOAL, axis)
    x, y, z = at + 0.022 * out
    depth, height = (0.022, 2 * radius) if axis == "y" else (2 * radius, 0.022)
    grip = around(0.01, x), around(depth, y), around(height, z)
    knob.box(*grip, CHROME, name=f"knob_{name}_main")


def add_drop_door(model: Part, x: Span, front: float, z: Span, color: Color, window: bool) -> None:
    """Add a door that is hinged along its lower edge."""
    hinge = (0, front + 0.01, z[0] + 0.01)
    door = model.moving("door", "hinge", (1, 0, 0), (0, _QUARTER), hinge, friction=5 * np.ptp(z))
    door.box((x[0] + 0.002, x[1] - 0.002), (front, front + 0.02), z, color, name="door_main")
    if window:
        pane = (x[0] + 0.03, x[1] - 0.03), (front - 0.001, front), (z[0] + 0.03, z[1] - 0.055)
        door.box(*pane, BLACK, solid=False)
    door.handle((sum(x) / 2, front, z[1] - 0.03), 0.8 * np.ptp(x), "x", name="door_handle_main")


def add_rack(model: Part, name: str, x: Span, y: Span, z: Span, rim: float = 0.015) -> None:
    """Add a rack that slides out of the front, with the space above it as its region."""
    rack = model.moving(name, "slide", (0, -1, 0), (0, 0.65 * np.ptp(y)), friction=2)
    floor, top = z[0], z[0] + rim
    rack.box(x, y, (floor - 0.008, floor), None)
    for wire in np.linspace(x[0] + 0.003, x[1] - 0.003, 11):
        rack.box(around(0.006, wire), y, (floor - 0.006, floor), CHROME, solid=False)
    for edge in (y[0], y[0] + 0.008), (y[1] - 0.008, y[1]):
        rack.box(x, edge, (floor, top), CHROME)
    for edge in (x[0], x[0] + 0.008), (x[1] - 0.008, x[1]):
        rack.box(edge, y, (floor, top), CHROME)
    rack.region(name, (x[0] + 0.01, x[1] - 0.01), (y[0] + 0.01, y[1] - 0.01), z)


def sink(color: Color, basins: int = 1) -> StandInModel:
    """A sink with a swiveling spout, and a lever for the flow and the temperature."""
    width, depth, height = 0.76, 0.53, 0.2
    model = StandInModel((width, depth, height))
    x, y, back = around(width), (-depth / 2, 0.185), 0.225
    model.shell(x, y, (0, height + 0.002), 0.02, color, "top")
    model.box(x, (y[1], depth / 2), (height - 0.02, height + 0.002), color)
    regions = {"basin": (-0.36, 0.36)}
    if basins == 2:
        regions = {"basin_left": (-0.36, -0.01), "basin_right": (0.01, 0.36)}
        model.box(around(0.02), y, (0.02, height - 0.02), color)
    for name, span in regions.items():
        model.region(name, span, (y[0] + 0.02, y[1] - 0.02), (0.02, height))
        model.cylinder((sum(span) / 2, 0, 0.02), 0.035, 0.002, CHARCOAL, solid=False)
    spout = model.moving("spout", "hinge", (0, 0, 1), around(np.pi), (0, back, 0), friction=0.3)
    spout.cylinder((0, back, height + 0.14), 0.015, 0.28, CHROME)
    spout.cylinder((0, back - 0.1, height + 0.27), 0.013, 0.22, CHROME, "y", name="spout_main")
    spout.cylinder((0, back - 0.2, height + 0.245), 0.015, 0.05, CHROME)
    spout.site("water", (0, back - 0.2, 0.22), (0.008, 0.2), (0.45, 0.7, 0.95))
    pivot = (0.12, back, height + 0.05)
    model.cylinder((0.12, back, height + 0.025), 0.022, 0.05, CHROME)
    lever = model.moving("handle", "hinge", (-1, 0, 0), (0, 0.9), pivot, friction=0.15)
    lever.joint("handle_temp_joint", "hinge", (0, 0, -1), around(1.4), pivot, 0.15)
    grip = around(0.02, 0.12), (back - 0.11, back + 0.01), around(0.014, height + 0.057)
    lever.box(*grip, CHROME, name="handle_main")
    return model


def _add_burners(model: Part, width: float, rows: Span, top: float) -> list[str]:
    places = {
        "front_left": (-width / 4, rows[0]),
        "rear_left": (-width / 4, rows[1]),
        "rear_right": (width / 4, rows[1]),
        "front_right": (width / 4, rows[0]),
    }
    for name, (x, y) in places.items():
        model.cylinder((x, y, top), 0.09, 0.002, shade(STEEL, 0.6), solid=False)
        model.cylinder((x, y, top), 0.08, 0.003, CHARCOAL, solid=False)
        model.site(f"burner_on_{name}", (x, y, top + 0.002), (0.075, 0.001), (1, 0.25, 0.05))
    return list(places)


def stove(color: Color, width: float = 0.76) -> StandInModel:
    """A range with four burners, and their knobs on the front."""
    depth, height = 0.66, 0.915
    model = StandInModel((width, depth, height))
    x, front = around(width), -depth / 2 + 0.03
    model.box(x, (front, depth / 2), (0, height - 0.015), color)
    model.box(x, (front, depth / 2), (height - 0.015, height), BLACK)
    model.box(around(width - 0.16), around(0.002, front), (0.28, 0.64), BLACK, solid=False)
    model.box(x, around(0.002, front), around(0.006, 0.78), CHARCOAL, solid=False)
    model.handle((0, front, 0.72), width - 0.12, "x", reach=0.03)
    burners = _add_burners(model, width, (-0.14, 0.16), height)
    for name, place in zip(burners, (-0.27, -0.13, 0.13, 0.27), strict=True):
        add_knob(model, name, (place, front, 0.845))
    return model


def stovetop(color: Color) -> StandInModel:
    """A cooktop with four burners, and their knobs along the front edge."""
    width, depth, height = 0.74, 0.55, 0.03
    model = StandInModel((width, depth, height))
    model.box(around(width), around(depth), (0, height + 0.002), color)
    model.box(around(width - 0.02), around(depth - 0.02), (height, height + 0.004), BLACK)
    burners = _add_burners(model, width, (-0.09, 0.15), height + 0.004)
    for name, place in zip(burners, (-0.15, -0.05, 0.05, 0.15), strict=True):
        add_knob(model, name, (place, -0.235, height + 0.004), "z")
    return model


def oven(color: Color) -> StandInModel:
    """A wall oven with two racks."""
    width, depth, height = 0.75, 0.6, 0.68
    model = StandInModel((width, depth, height))
    x, front = around(width), -depth / 2
    model.shell(x, (front + 0.02, depth / 2), (0, 0.57), 0.03, CHARCOAL, "front")
    model.box(x, around(depth), (0.57, height), color)
    model.box(around(0.16), around(0.002, front), (0.605, 0.645), _DISPLAY, solid=False)
    add_knob(model, "temp", (-0.22, front, 0.625))
    add_knob(model, "time", (0.22, front, 0.625))
    add_drop_door(model, x, front, (0.02, 0.565), color, window=True)
    for level, z in enumerate([(0.12, 0.31), (0.33, 0.54)]):
        add_rack(model, f"rack{level}", around(0.68), (front + 0.04, 0.26), z)
    return model


def dishwasher(color: Color) -> StandInModel:
    """A dishwasher with two racks."""
    width, depth, height = 0.6, 0.6, 0.89
    model = StandInModel((width, depth, height))
    x, front = around(width - 0.004), -depth / 2
    model.box(x, (front + 0.04, depth / 2), (0, 0.1), CHARCOAL)
    model.shell(x, (front + 0.02, depth / 2), (0.1, height), 0.02, STEEL, "front")
    add_drop_door(model, x, front, (0.11, height - 0.03), color, window=False)
    for level, z in enumerate([(0.2, 0.54), (0.58, 0.86)]):
        add_rack(model, f"rack{level}", around(0.54), (front + 0.04, 0.26), z, rim=0.04)
    return model


def microwave(color: Color) -> StandInModel:
    """A microwave with a door on the left, and start and stop buttons on the right."""
    width, depth, height = 0.76, 0.45, 0.42
    model = StandInModel((width, depth, height))
    left, split, front = -width / 2, 0.21, -depth / 2
    model.shell((left, split), (front + 0.02, depth / 2), (0, height), 0.025, color, "front")
    model.box((split, width / 2), around(depth), (0, height), color)
    face = around(0.002, front)
    model.box((0.23, 0.36), face, (0.03, 0.39), BLACK, solid=False)
    model.box((0.245, 0.345), around(0.004, front), (0.32, 0.36), _DISPLAY, solid=False)
    for name, x, tint in ("stop_button", 0.262, RED), ("start_button", 0.328, GREEN):
        model.box(around(0.045, x), around(0.016, front), (0.07, 0.11), tint, name=name)
    middle = (left + split) / 2
    model.cylinder((middle, 0.01, 0.03), 0.17, 0.01, WHITE, name="tray")
    model.region("tray", around(0.5, middle), around(0.36, 0.01), (0.035, height - 0.025))
    hinge = (left + 0.01, front + 0.01, 0)
    door = model.moving("door", "hinge", (0, 0, 1), (-_QUARTER, 0), hinge, joint="microjoint")
    door.box((left, split - 0.003), (front, front + 0.018), (0.005, height - 0.005), color)
    door.box((left + 0.04, split - 0.08), face, (0.05, height - 0.05), _DARK_GLASS, solid=False)
    door.handle((split - 0.04, front, height / 2), 0.3, "z", name="door_handle_main")
    return model


def hood(color: Color) -> StandInModel:
    """A range hood with its chimney."""
    model = StandInModel((0.76, 0.6, 0.7))
    model.box(around(0.76), around(0.6), (0, 0.07), color)
    model.box(around(0.66), around(0.5), around(0.004), CHARCOAL, solid=False)
    model.box(around(0.3), (0.02, 0.3), (0.07, 0.7), color)
    return model


def _add_fridge_door(
    model: Part, name: str, x: Span, z: Span, hinge_on_left: bool, color: Color
) -> None:
    hinge, free = (x[0], x[1] - 0.05) if hinge_on_left else (x[1], x[0] + 0.05)
    limits = (-_QUARTER, 0) if hinge_on_left else (0, _QUARTER)
    door = model.moving(name, "hinge", (0, 0, 1), limits, (hinge, -0.39, 0))
    door.box((x[0] + 0.003, x[1] - 0.003), (-0.4, -0.355), z, color, name=f"{name}_main")
    grip = float(np.clip(1.1, z[0] + 0.25, z[1] - 0.25))
    door.handle((free, -0.4, grip), 0.42, "z", name=f"{name}_handle_main")


def _add_compartment(model: Part, name: str, x: Span, levels: list[float], drawer: bool) -> None:
    """Fill a compartment with shelves between `levels`. The lowest space may hold a drawer."""
    y = (-0.32, 0.3)
    for index, (floor, ceiling) in enumerate(itertools.pairwise(levels)):
        model.box(x, (y[0], 0.37), (floor - 0.012, floor), (0.8, 0.88, 0.92))
        inner = x[0] + 0.02, x[1] - 0.02
        if drawer and index == 0:
            slide = model.moving(f"{name}_drawer0", "slide", (0, -1, 0), (0, 0.35), friction=2)
            z = floor + 0.005, ceiling - 0.04
            slide.shell(inner, (-0.29, 0.2), z, 0.01, (0.75, 0.85, 0.92), "top")
            slide.handle((sum(x) / 2, -0.29, z[1] - 0.03), 0.2, "x", reach=0.035)
            space = (inner[0] + 0.01, inner[1] - 0.01), (-0.28, 0.19), (z[0] + 0.01, z[1])
            slide.region(f"{name}_drawer0", *space)
        else:
            model.region(f"{name}_shelf{index - drawer}", inner, y, (floor, ceiling - 0.012))


def fridge(color: Color, kind: str) -> StandInModel:
    """A refrigerator of the kind `side_by_side`, `french_door` or `bottom_freezer`."""
    width, height = (0.78 if kind == "bottom_freezer" else 0.85), 1.75
    model = StandInModel((width, 0.8, height))
    left, right = around(width)
    model.shell((left, right), (-0.35, 0.4), (0, height), 0.03, shade(color, 0.9), "front")
    model.box((left + 0.03, right - 0.03), (0.36, 0.37), (0.03, 1.72), WHITE, solid=False)
    levels = [0.68, 0.92, 1.18, 1.44, 1.72]
    if kind == "side_by_side":
        split, z = -0.08, (0.05, height)
        model.box(around(0.03, split), (-0.35, 0.37), (0.03, 1.72), WHITE)
        _add_compartment(model, "freezer", (left + 0.03, split - 0.015), levels, drawer=False)
        _add_compartment(model, "fridge", (split + 0.015, right - 0.03), levels, drawer=True)
        _add_fridge_door(model, "freezer_door", (left, split), z, True, color)
        _add_fridge_door(model, "fridge_door", (split, right), z, False, color)
        return model
    inner, z = (left + 0.03, right - 0.03), (0.66, height)
    _add_compartment(model, "fridge", inner, levels, drawer=True)
    _add_compartment(model, "freezer", inner, [0.08, 0.37, 0.66], drawer=False)
    _add_fridge_door(model, "freezer_door", (left, right), (0.05, 0.65), False, color)
    if kind == "french_door":
        _add_fridge_door(model, "fridge_left_door", (left, 0), z, True, color)
        _add_fridge_door(model, "fridge_right_door", (0, right), z, False, color)
    else:
        _add_fridge_door(model, "fridge_door", (left, right), z, False, color)
    return model
