"""Tools that do a whole act, such as a grasp, from geometry and the robot's own sensors."""

from rpent_nb.robots.tools.skills.articulated import MechanismTools
from rpent_nb.robots.tools.skills.pick_place import PickPlaceTools

GROUPS = (PickPlaceTools, MechanismTools)
