"""Runs and sweeps as training sets: LeRobot datasets, conversations and preference pairs."""

from rpent_nb.training_sets.flywheel import write_flywheel_set
from rpent_nb.training_sets.write import write_training_set

__all__ = ["write_flywheel_set", "write_training_set"]
