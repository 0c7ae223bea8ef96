"""The suites for two arms: their names, instructions and objects. This loads no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass

ARMS = ("left", "right")
"""robosuite's robots 0 and 1, named for the side on which `agentview` sees them."""
CAMERAS = {
    "agentview": "agentview",
    "left_wrist": "robot0_eye_in_hand",
    "right_wrist": "robot1_eye_in_hand",
}
"""robosuite's name for each of our cameras."""
SURFACE_Z_M = 0.8
"""The height of the table in both suites."""


@dataclass(frozen=True)
class TwoArmSuite:
    """The description of one robosuite environment for two arms.

    Attributes:
        instruction: What the robot is asked to do.
        objects: The name of each object's root body, by the name that tools use.
    """

    instruction: str
    objects: Mapping[str, str]


TWO_ARM_SUITES = {
    "TwoArmLift": TwoArmSuite(
        "lift the pot by its two handles, with one hand on each", {"pot": "pot_root"}
    ),
    "TwoArmHandover": TwoArmSuite(
        "pick up the hammer with the left arm, and hand it to the right arm by its handle",
        {"hammer": "hammer_root"},
    ),
}
