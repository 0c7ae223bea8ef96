"""Tools that do a whole act, such as a grasp, from geometry and the robot's own sensors."""

from rpent_nb.robots.skills.carrying import CarryingTools
from rpent_nb.robots.skills.mechanisms import MechanismTools

GROUPS = (CarryingTools, MechanismTools)
