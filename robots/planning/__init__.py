"""Geometric planning from point clouds and the arm's own model. Nothing here moves the robot."""
