"""A robot in plain NumPy, for tests that need an arm and cameras but no real physics."""

from rpent_nb.testing.stub.env import BareStubEnv, StubEnv
from rpent_nb.testing.stub.robots import BareStubRobot, StubRobot, TwoArmStubRobot

__all__ = ["BareStubEnv", "BareStubRobot", "StubEnv", "StubRobot", "TwoArmStubRobot"]
