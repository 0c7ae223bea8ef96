"""Robots, and what they share: arm control, cameras, motion and perception tools."""
