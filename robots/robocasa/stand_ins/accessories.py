"""Stand-ins for the furniture and decoration of a kitchen. Each function takes a color."""

import numpy as np

from rpent_nb.robots.robocasa.stand_ins import shapes
from rpent_nb.robots.robocasa.stand_ins.mjcf import (
    BLACK,
    CHARCOAL,
    CHROME,
    GREEN,
    WHITE,
    WOOD,
    Color,
    Point,
    StandInModel,
    around,
    shade,
)


def simple(color: Color, shape: shapes.Shape, size: Point, loose: bool = False) -> StandInModel:
    """An accessory in one of the shapes of objects."""
    model = StandInModel(loose=loose)
    shape(model, size, color, CHARCOAL)
    return model


def jar(color: Color) -> StandInModel:
    """A jar on which a lid can be put."""
    model = simple(color, shapes.cup, (0.1, 0.1, 0.14))
    model.anchor((0, 0, 0.156))
    return model


def stool(color: Color) -> StandInModel:
    """A bar stool with a low back."""
    model = StandInModel((0.4, 0.4, 0.85))
    model.box(around(0.4), around(0.4), (0.62, 0.66), WOOD)
    model.box(around(0.4), (0.17, 0.2), (0.74, 0.85), WOOD)
    for x in around(0.34):
        model.cylinder((x, -0.17, 0.31), 0.015, 0.62, color)
        model.cylinder((x, 0.18, 0.38), 0.015, 0.76, color)
    return model


def plant(color: Color) -> StandInModel:
    """A plant in a pot."""
    model = StandInModel((0.15, 0.15, 0.24))
    model.lathe([(0, 0), (0.04, 0), (0.055, 0.09), (0, 0.085)], color)
    model.cylinder((0, 0, 0.1), 0.055, 0.2, None)
    for index in range(7):
        angle, lift = 2.4 * index, 0.012 * index
        center = 0.04 * np.cos(angle), 0.04 * np.sin(angle), 0.12 + lift
        model.ellipsoid(center, (0.06, 0.06, 0.09), shade(GREEN, 0.7 + 0.07 * index))
    return model


def paper_towel(color: Color) -> StandInModel:
    """A roll of paper on its holder."""
    model = StandInModel()
    model.cylinder((0, 0, 0.006), 0.07, 0.012, color)
    model.cylinder((0, 0, 0.14), 0.055, 0.255, WHITE)
    model.cylinder((0, 0, 0.285), 0.008, 0.04, color, solid=False)
    return model


def knife_block(color: Color) -> StandInModel:
    """A wooden block with three knives."""
    model = StandInModel()
    model.box(around(0.11), around(0.13), (0, 0.17), WOOD)
    for x in -0.03, 0, 0.03:
        model.box(around(0.014, x), around(0.025), (0.17, 0.26), BLACK, solid=False)
    return model


def utensil_set(color: Color) -> StandInModel:
    """A crock of wooden spoons."""
    model = StandInModel()
    model.cylinder((0, 0, 0.07), 0.055, 0.14, color)
    for x, y, top in (-0.025, 0, 0.25), (0.02, 0.02, 0.28), (0.015, -0.025, 0.23):
        model.cylinder((x, y, top - 0.08), 0.005, 0.14, WOOD, solid=False)
        model.ellipsoid((x, y, top), (0.04, 0.012, 0.06), WOOD)
    return model


def utensil_rack(color: Color) -> StandInModel:
    """A rail on the wall, with utensils hanging from it."""
    model = StandInModel((0.42, 0.04, 0.32))
    model.cylinder((0, 0, 0.31), 0.008, 0.42, color, "x")
    for x in np.linspace(-0.15, 0.15, 4):
        model.box(around(0.012, x), around(0.006), (0.08, 0.31), CHARCOAL, solid=False)
        model.ellipsoid((x, 0, 0.05), (0.06, 0.015, 0.09), CHROME)
    return model


def dish_rack(color: Color) -> StandInModel:
    """A shallow rack in which dishes dry."""
    model = StandInModel()
    model.shell(around(0.36), around(0.3), (0, 0.06), 0.008, color, "top")
    model.region("int_0", around(0.34), around(0.28), (0.008, 0.25))
    return model


def digital_scale(color: Color) -> StandInModel:
    """A kitchen scale."""
    return simple(color, shapes.block, (0.15, 0.18, 0.025))


def window(color: Color) -> StandInModel:
    """A window with four panes, through which the sky shows."""
    model = StandInModel((1, 0.03, 1))
    model.box(around(0.98), (-0.005, 0.01), (0.01, 0.99), (0.68, 0.83, 0.95))
    for place in -0.48, 0, 0.48:
        model.box(around(0.04, place), around(0.03), (0, 1), WHITE, solid=False)
        model.box(around(1), around(0.028), around(0.04, place + 0.5), WHITE, solid=False)
    return model
