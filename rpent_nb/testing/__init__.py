"""A scripted stand-in for a model, for tutorials and tests. It needs no key and no network."""

from rpent_nb.testing.request import Request
from rpent_nb.testing.script import Reply, ToolCall, call, known_episode
from rpent_nb.testing.server import ScriptedServer

__all__ = ["Reply", "Request", "ScriptedServer", "ToolCall", "call", "known_episode"]
