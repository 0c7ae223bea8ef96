"""The first promise: what was written against the first release keeps working."""

import importlib
import json
import sys
from pathlib import Path

import pytest

from rpent_nb._moved import MOVED
from rpent_nb.testing import ScriptedServer
from tests.compat import api
from tests.helpers import run_process

RELEASED = json.loads(Path(__file__).with_name("released_api.json").read_text())
# These defaults now follow the server's profile. A test below shows them unchanged without one.
RELEASED["names"]["rpent_nb.testing:ScriptedServer"]["options"][:2] = ["backend=None", "model=''"]


def assert_takes_the_same_calls(released, current):
    """Positional parameters keep their places, all keep their defaults, and new ones have one."""
    positional = [one for one in released if not one.startswith(("*", "..."))]
    for old, new in zip(positional, current, strict=False):
        assert new == old or new.startswith(f"{old}="), f"{old} has become {new}"
    by_name = {one.lstrip("*").partition("=")[0]: one.lstrip("*") for one in current}
    for old in released:
        name, _, default = old.lstrip("*").partition("=")
        assert name in by_name, f"{name} is gone"
        new = by_name.pop(name)
        assert not default or new == f"{name}={default}", f"{old} has become {new}"
    assert all("=" in new or new.startswith("...") for new in by_name.values()), by_name


@pytest.mark.parametrize("path", RELEASED["names"])
def test_a_released_name_keeps_its_members_and_parameters(path):
    released, current = RELEASED["names"][path], api.describe(path)
    if isinstance(released, list):
        assert_takes_the_same_calls(released, current)
    elif isinstance(released, dict):
        assert released.keys() - current.keys() == set()
        for name, parameters in released.items():
            if parameters is not None:
                assert_takes_the_same_calls(parameters, current[name])


@pytest.mark.parametrize("path", RELEASED["defined_in"])
def test_a_public_name_is_still_in_the_module_that_defined_it(path):
    package, _, name = path.partition(":")
    module = importlib.import_module(RELEASED["defined_in"][path])
    assert getattr(module, name) is getattr(importlib.import_module(package), name)
    assert name in importlib.import_module(package).__all__


def test_a_scripted_server_without_a_profile_still_speaks_as_anthropic():
    with ScriptedServer([]) as server:
        assert server.options() == server.options("anthropic", "scripted")


def test_every_command_and_magic_keeps_its_flags(shell):
    for command, flags in RELEASED["flags"].items():
        assert set(flags) - set(api.flags(command)) == set(), command


@pytest.mark.parametrize("robot", ["libero", "robosuite"])
@pytest.mark.parametrize("perception", ["rgbd", "sim"])
def test_every_tool_keeps_its_arguments(robot, perception):
    current = api.tool_schemas(robot, perception)
    for tool, released in RELEASED["tools"][perception].items():
        arguments = list(current[tool].items())
        assert arguments[: len(released)] == list(released.items()), tool
        assert not any(schema.get("required") for _, schema in arguments[len(released) :]), tool


@pytest.mark.parametrize(
    ("released", "current"),
    [
        (["a", "b"], ["b", "a"]),
        (["a"], ["*a"]),
        (["a=1"], ["a=2"]),
        (["a=1"], ["a"]),
        (["a", "*b=1"], ["a"]),
        (["a"], ["a", "*b"]),
        (["...keywords"], ["*a=1"]),
    ],
)
def test_a_break_would_be_noticed(released, current):
    with pytest.raises(AssertionError):
        assert_takes_the_same_calls(released, current)


def test_every_moved_name_leads_somewhere():
    for old in MOVED:
        module, _, name = old.partition(":")
        stand_in = importlib.import_module(f"rpent_nb.{module}")
        assert getattr(stand_in, name or "__all__") is not None, old
        assert not hasattr(stand_in, "no_such_name")


def test_old_paths_work_in_each_form_of_import():
    code = """
import rpent_nb as rp
assert rp.events.CallEnded
import rpent_nb.camera
from rpent_nb import robot
from rpent_nb.robots.scene import *
from rpent_nb.session import Session
from rpent_nb.tools import *
assert (rpent_nb.camera.Orbit, robot.Task, Session) == (rp.Orbit, rp.Task, rp.Session)
assert Scene and Reply and tool is not rp.tool
"""
    done = run_process(sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr
