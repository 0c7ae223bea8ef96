"""A tool that gives ground truth marks the episode even if it fails, since its error can leak."""

from typing import Literal

import pytest

import rpent_nb as rp
from rpent_nb.robots.privileged.segmentation_tools import GroundTruthSegmentationTools
from rpent_nb.testing import ToolCall
from tests.helpers import STUB, scripted


@pytest.fixture
def s():
    with rp.Session(**STUB, perception="sim") as session:
        yield session


@pytest.mark.parametrize("how", ["call", "preview"])
def test_a_built_in_tool_marks_before_it_runs(s, monkeypatch, how):
    def leak(self, step, camera):
        raise rp.ToolError(
            f"There is only milk_1. Saved: {rp.load(s.output_dir).result.privileged}"
        )

    monkeypatch.setattr(GroundTruthSegmentationTools, "_masks", leak)
    with pytest.raises(rp.ToolError, match=r"milk_1\. Saved: True"):
        getattr(s, how)("list_objects")
    assert s.result.privileged


def weigh(name: Literal["milk_1"]) -> float:
    return 1.0


def test_a_privileged_tools_check_of_its_arguments_marks_too(s):
    s.tool(weigh)
    heard = []
    result = s.run(planner=scripted(ToolCall("weigh", {"name": "?"}), heard=heard))
    assert ("milk_1" in heard[0]["error"], result.privileged) == (True, True)


def test_so_does_that_check_inside_an_unprivileged_tool(s):
    s.tool(weigh)

    @s.tool(privileged=False)
    def probe(robo):
        return robo.weigh("?")

    with pytest.raises(rp.ToolError, match="milk_1"):
        s.robo.probe()
    assert s.result.privileged


def test_calls_that_learn_nothing_leave_no_mark(s):
    calls = [ToolCall("list_object"), ToolCall("move_to"), ToolCall("list_objects", {"step": "?"})]
    running = s.start(planner=scripted(*calls), break_on="list_objects")
    running.next(60)
    running.reject("No.")
    running.resume()
    assert not running.wait(60).privileged
