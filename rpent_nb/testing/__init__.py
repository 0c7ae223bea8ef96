"""A scripted stand-in for a model, which needs no key, a stub robot, and a robot's tests."""

from rpent_nb.testing.conformance import RobotConformance
from rpent_nb.testing.profiles import PROFILES
from rpent_nb.testing.request import Request
from rpent_nb.testing.script import Reply, ToolCall, call, known_episode
from rpent_nb.testing.server import ScriptedServer
from rpent_nb.testing.stub import BareStubRobot, StubRobot, TwoArmStubRobot

__all__ = [
    "PROFILES",
    "BareStubRobot",
    "Reply",
    "Request",
    "RobotConformance",
    "ScriptedServer",
    "StubRobot",
    "ToolCall",
    "TwoArmStubRobot",
    "call",
    "known_episode",
]
