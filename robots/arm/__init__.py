"""The interface and geometry of an arm with a gripper, independent of any simulator."""

from rpent_nb.robots.arm.end_effector import Angles, EndEffectorState
from rpent_nb.robots.arm.interface import (
    ArmEnv,
    ArmInterface,
    ArmSpec,
    HasArms,
    MasksItself,
    VlaSensors,
)
from rpent_nb.robots.arm.model import ArmModel, Chain, Hull, KnowsItsBody
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface, PredictsMotion, SensesContact

__all__ = [
    "Angles",
    "ArmEnv",
    "ArmInterface",
    "ArmModel",
    "ArmSpec",
    "Chain",
    "EndEffectorState",
    "ForceReading",
    "HasArms",
    "Hull",
    "KnowsItsBody",
    "LinkSurface",
    "MasksItself",
    "PredictsMotion",
    "SensesContact",
    "VlaSensors",
]
