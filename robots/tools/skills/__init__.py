"""Tools that do a whole act, such as a grasp, from geometry and the robot's own sensors."""
