"""Stand-ins for the appliances that stand on a counter. Each function takes the housing's color."""

from rpent_nb.robots.robocasa.stand_ins.appliances import add_drop_door, add_knob, add_rack
from rpent_nb.robots.robocasa.stand_ins.mjcf import (
    BLACK,
    CHARCOAL,
    CHROME,
    GLASS,
    GREEN,
    RED,
    Color,
    StandInModel,
    around,
)
from rpent_nb.robots.robocasa.stand_ins.shapes import add_vessel

_BLENDER_LID_HEIGHT_M = 0.04


def coffee_machine(color: Color) -> StandInModel:
    """A coffee machine with room for a mug, and a start button above it."""
    model = StandInModel((0.2, 0.32, 0.34))
    x = around(0.2)
    model.box(x, around(0.32), (0, 0.02), CHARCOAL)
    model.box(x, (0.01, 0.16), (0.02, 0.24), color)
    model.box(x, (-0.12, 0.16), (0.24, 0.34), color)
    model.cylinder((0, -0.08, 0.225), 0.018, 0.03, BLACK)
    model.cylinder((0, -0.124, 0.29), 0.016, 0.012, GREEN, "y", name="start_button")
    model.site("receptacle_place_site", (0, -0.08, 0.02))
    model.site("coffee_liquid", (0, -0.08, 0.12), (0.003, 0.09), (0.3, 0.17, 0.08))
    return model


def toaster(color: Color, pairs: int = 1) -> StandInModel:
    """A toaster with one or two pairs of slots, and a lever and a knob for each pair."""
    pair_width, depth, height, floor = 0.16, 0.26, 0.17, 0.09
    model = StandInModel((pairs * pair_width, depth + 0.04, height))
    x, front = around(pairs * pair_width), -depth / 2
    model.box(x, around(depth), (0, floor - 0.004), color)
    for y in (front, -0.075), (0.075, depth / 2):
        model.box(x, y, (floor - 0.004, height), color)
    sides = {"": 0.0} if pairs == 1 else {"sideL_": -pair_width / 2, "sideR_": pair_width / 2}
    for side, center in sides.items():
        for wall in (-0.08, -0.05), (-0.014, 0.014), (0.05, 0.08):
            model.box((center + wall[0], center + wall[1]), around(0.15), (floor, height), color)
        for slot, offset in ("slotL", -0.032), ("slotR", 0.032):
            span = around(0.036, center + offset), around(0.15)
            model.box(*span, (floor - 0.004, floor), BLACK, name=f"{side}{slot}_floor")
            model.region(f"{side}{slot}", *span, (floor, height + 0.06))
        model.box(around(0.008, center), around(0.002, front), (0.07, 0.15), BLACK, solid=False)
        lever = model.moving(f"{side}lever", "slide", (0, 0, -1), (0, 0.05), friction=0.5)
        lever.box(around(0.045, center), (front - 0.03, front), (0.13, 0.145), BLACK)
        add_knob(model, f"doneness_{side}dial", (center, front, 0.035), radius=0.015)
    return model


def toaster_oven(color: Color, racks: int = 1) -> StandInModel:
    """A toaster oven with one or two racks, and four knobs."""
    width, depth, height = 0.48, 0.34, 0.28
    model = StandInModel((width, depth, height))
    x, front = (-width / 2, 0.15), -depth / 2
    model.shell(x, (front + 0.02, depth / 2), (0, height), 0.015, color, "front")
    model.box((x[1], width / 2), around(depth), (0, height), color)
    add_drop_door(model, x, front, (0.05, height - 0.005), color, window=True)
    model.box(x, (front, front + 0.02), (0, 0.045), color)
    levels = [(0.095, 0.26)] if racks == 1 else [(0.085, 0.165), (0.175, 0.26)]
    for index, level in enumerate(levels):
        add_rack(
            model, f"rack{index}", (x[0] + 0.02, x[1] - 0.02), (front + 0.03, 0.15), level, 0.01
        )
    for name, z in ("temp", 0.235), ("function", 0.17), ("doneness", 0.105), ("time", 0.04):
        add_knob(model, name, (0.195, front, z), radius=0.017)
    return model


def blender(color: Color) -> StandInModel:
    """A blender with a glass jug and a power button."""
    height = 0.34
    model = StandInModel((0.18, 0.18, height))
    model.box(around(0.17), around(0.16), (0, 0.12), color)
    model.cylinder((0, -0.084, 0.06), 0.018, 0.012, RED, "y", name="power_button_main")
    add_vessel(model, 0.06, 0.075, (0.12, height), GLASS)
    model.region("int", around(0.09), around(0.09), (0.126, height))
    model.anchor((0, 0, height + _BLENDER_LID_HEIGHT_M / 2))
    return model


def blender_lid(color: Color) -> StandInModel:
    """The blender's lid, with a knob to hold it by."""
    model = StandInModel((0.15, 0.15, _BLENDER_LID_HEIGHT_M), loose=True)
    model.cylinder((0, 0, 0.006), 0.075, 0.012, CHARCOAL)
    model.cylinder((0, 0, 0.026), 0.018, 0.028, color, name="handle_main")
    return model


def stand_mixer(color: Color) -> StandInModel:
    """A stand mixer with a bowl, and a head that tilts back."""
    model = StandInModel((0.22, 0.33, 0.33))
    model.box(around(0.18), around(0.32), (0, 0.025), color)
    model.box(around(0.09), (0.07, 0.15), (0.025, 0.23), color)
    add_vessel(model, 0.07, 0.105, (0.025, 0.16), CHROME, at=(0, -0.055))
    model.region("bowl", around(0.19), around(0.19, -0.055), (0.028, 0.23))
    head = model.moving("head", "hinge", (-1, 0, 0), (0, 1.0), (0, 0.11, 0.25), friction=0.8)
    head.ellipsoid((0, 0.005, 0.275), (0.12, 0.32, 0.11), color)
    head.box(around(0.09), (-0.14, 0.14), (0.235, 0.315), None, name="head_main")
    head.cylinder((0, -0.055, 0.19), 0.008, 0.1, CHROME)
    add_knob(model, "speed", (0, 0.07, 0.2), radius=0.012)
    lock = model.moving("button_head_lock", "slide", (-1, 0, 0), (0, 0.006), stiffness=300)
    lock.cylinder((0.05, 0.11, 0.2), 0.01, 0.014, CHROME, "x")
    return model


def electric_kettle(color: Color) -> StandInModel:
    """A kettle with a hinged lid, a button that opens it, and a switch at its foot."""
    model = StandInModel((0.24, 0.2, 0.23))
    model.cylinder((0, 0, 0.01), 0.08, 0.02, CHARCOAL)
    add_vessel(model, 0.078, 0.06, (0.02, 0.21), color)
    model.box((-0.1, -0.055), around(0.025), (0.17, 0.2), color)
    model.box((0.055, 0.12), around(0.025), (0.19, 0.21), BLACK)
    model.box((0.1, 0.12), around(0.025), (0.06, 0.19), BLACK)
    lid = model.moving("lid", "hinge", (0, 1, 0), (0, 1.4), (0.055, 0, 0.215), friction=0.05)
    lid.cylinder((0, 0, 0.216), 0.058, 0.012, CHARCOAL, name="lid_main")
    button = model.moving("button_lid", "slide", (0, 0, -1), (0, 0.006), stiffness=300)
    button.cylinder((0.095, 0, 0.215), 0.01, 0.012, CHROME)
    switch = model.moving("switch", "hinge", (1, 0, 0), (0, 0.35), (0, -0.07, 0.04), friction=0.03)
    switch.box(around(0.03), (-0.115, -0.075), (0.035, 0.047), RED, name="switch_main")
    return model
