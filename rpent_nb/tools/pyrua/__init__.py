"""`robo` under `--robo-api pyrua`: PyRUA-Lean's methods, each of which calls one of our tools.

The trace records that tool's call, so a replay, a rewind or an export needs no translation. The
sandbox imports this package. A model reads the docstrings of its public methods and result types.
"""

from rpent_nb.tools.pyrua.base import EpisodeFinished, PyruaRobo, PyruaToolError
from rpent_nb.tools.pyrua.kitchen import KitchenRobo
from rpent_nb.tools.pyrua.tabletop import TabletopRobo

__all__ = ["CLASSES", "EpisodeFinished", "PyruaRobo", "PyruaToolError"]

CLASSES: dict[str, type[PyruaRobo]] = {"libero": TabletopRobo, "robocasa": KitchenRobo}
"""The class of `robo`, by `Options.pyrua_robot`."""
