"""Skills: tools that do a whole manipulation, such as a grasp, from the arm's own sensors."""
