"""User-defined tools. planners/conformance has them called by each online backend."""

import dataclasses
import enum
import runpy
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest

import rpent_nb as rp
from rpent_nb.export.verify import verify
from rpent_nb.testing import ToolCall, call
from tests.helpers import (
    FINISH,
    coder,
    grip,
    move_object,
    run,
    scripted,
    snapshot,
    wait_until,
)


@pytest.fixture
def s(session):
    return session


def nudge(robo, dz: float = 0.03):
    """Raise the hand.

    Args:
        dz: Metres.
    """
    x, y, z = robo.view_env_state().data["hand_xyz"]
    robo.set_gripper(1, 2)
    return {"arrived": robo.move_to([x, y, z + dz]).data["arrived"]}


def test_a_tool_that_moves_is_one_call_that_previews_rewinds_and_verifies(s):
    assert s.tool(privileged=False)(nudge) is nudge
    before, preview = snapshot(s), s.preview("nudge", dz=0.05)
    assert (snapshot(s), len(s.trace)) == (before, 0)
    result = s.run(planner=scripted(ToolCall("nudge", {"dz": 0.05})))
    made = s.trace[0]
    assert [(one.tool, one.author) for one in s.trace] == [
        ("nudge", "planner"),
        ("finish", "planner"),
    ]
    assert made.result.data == preview.data == {"arrived": True, "success": False}
    assert (len(preview.hand_path), list(made.result.images)) == (
        result.steps + 1,
        ["agentview", "wrist"],
    )
    assert (result.privileged, result.intervened, result.user_tools) == (False, False, ["nudge"])
    assert result.options["tools"] == [f"{__name__}:nudge"]
    end = s.sim.data.qpos.copy()
    again = runpy.run_path(str(s.export("again.py")))["s"]
    assert np.array_equal(again.sim.data.qpos, end)
    again.close()
    with pytest.warns(UserWarning, match="code are not taken from a saved run. It had tools="):
        rp.load(s.output_dir).session().close()
    s.rewind(0)
    assert snapshot(s) == before


@pytest.mark.on_libero
def test_a_tool_may_use_the_session_that_it_closes_over(s):
    @s.tool
    def wave(steps: int):
        for _ in range(steps):
            s.sim.step([0, 0, 1, 0, 0, 0, 1])
        s.robo.set_gripper(-1, 1)
        return {
            "z": s.sim.data.site("gripper0_grip_site").xpos[2],
            "seen": s.images["wrist"].mean(),
        }

    seen = s.preview("wave", steps=3).data
    assert (len(s.trace), s.result.privileged) == (0, True)
    result = s.run(planner=scripted(ToolCall("wave", {"steps": 3})))
    assert s.trace[0].result.data == seen
    assert (result.steps, result.intervened, result.replayable, len(s.trace)) == (4, False, True, 2)


@pytest.mark.on_libero
def test_a_tool_that_writes_to_the_simulator_is_on_record(s):
    @s.tool
    def shove():
        move_object(s, "milk_1", dx=0.05)
        s.robo.set_gripper(1, 2)

    before = snapshot(s)
    s.preview("shove")
    assert (snapshot(s), s.result.replayable) == (before, True)
    result = s.run(planner=scripted(ToolCall("shove")))
    assert (result.replayable, result.privileged, result.steps) == (False, True, 2)
    assert not verify(rp.load(s.output_dir)).agrees
    s.rewind(0)
    assert (snapshot(s), s.result.replayable) == (before, True)


@pytest.mark.on_libero
def test_a_tools_edits_of_the_model_are_saved(s):
    @s.tool
    def weigh(sim, kg: float):
        sim.model.body("milk_1_main").mass = kg

    usual = s.sim.model.body("milk_1_main").mass[0]
    s.robo.weigh(2)
    s.robo.set_gripper(1, 1)
    s.robo.weigh(usual)
    saved = rp.load(s.output_dir)
    assert [bool(made.model_edits) for made in saved.trace] == [True, True, False]
    with saved.session(2) as again:
        assert again.sim.model.body("milk_1_main").mass == 2


def test_redefining_replaces_it_for_a_fork_and_may_wrap_a_built_in(s):
    @s.tool
    def guess() -> int:
        return 1

    first = s.start(planner=scripted(ToolCall("guess")))
    hashes = first.wait(60).hashes

    @s.tool
    def guess(digits: int = 2):  # noqa: F811
        return digits

    @s.tool
    def release(robo):
        return {"took": robo.release(max_steps=1).data["steps"]}

    assert first.fork(at=0).wait(60).hashes["user_tools"] != hashes["user_tools"]
    assert (s.trace[0].result.data, s.robo.guess(5).data) == ({"result": 2}, {"result": 5})
    assert s.robo.release().data["took"] == 1
    assert len(s.options.tools) == 2


def test_code_calls_it(s):
    s.tool(nudge)
    s.run(**coder("print(robo.nudge(0.02).data['arrived'])"))
    assert [(one.tool, one.cell) for one in s.trace[:2]] == [("python", None), ("nudge", 0)]
    assert "True" in s.trace[0].result.text
    assert "robo.nudge(dz: float = 0.03)" in s.prompts(policy_mode="code").system
    assert "s.sim.step" in (s.output_dir / "episode.ipynb").read_text()


def test_a_tool_that_is_off_reaches_nobody_but_a_users_tool(s):
    s.tool(nudge)
    s.disable_tools("move_to", "view_env_state")
    result, requests = run(
        s, [call("move_to", xyz=[0, 0, 0.3]), call("nudge"), FINISH], no_images=True
    )
    assert {"move_to", "view_env_state"}.isdisjoint(requests[0].tools)
    assert "move_to" in requests[1].tool_results[0]
    assert [one.moved for one in s.trace if one.tool != "move_to"] == [True, False]
    assert result.options["disabled_tools"] == ["move_to", "view_env_state"]
    s.run(
        **coder("print(hasattr(robo, 'move_to'), hasattr(robo, 'grasp'))"), disabled_tools="grasp"
    )
    assert "True False" in s.trace[-2].result.text
    with pytest.raises(rp.ToolError, match="move_to is switched off"):
        s.call("move_to", xyz=[0, 0, 0.3])
    s.enable_tools("move_to")
    assert s.options.disabled_tools == ["view_env_state"]
    for name in ("finish", "grsap"):
        with pytest.raises(rp.UsageError, match=f"Can't switch that off. No such tool as '{name}'"):
            s.disable_tools(name)


class Side(enum.Enum):
    LEFT = "left"


class Spot(pydantic.BaseModel):
    xy: tuple[float, float]
    side: Side = Side.LEFT


@dataclasses.dataclass
class Echo:
    kinds: list[str]


def test_rich_types_make_a_plain_schema_and_arrive_as_themselves(s):
    @s.tool
    async def rich(
        spots: list[Spot],
        side: Side = Side.LEFT,
        json: Annotated[float, pydantic.Field(gt=0, description="Odd name.")] = 1,
        flags: list[bool] | None = None,
        *,
        mode: Literal["only"] = "only",
    ) -> Echo:
        return Echo([type(one).__name__ for one in (spots[0], spots[0].xy, side, json, flags)])

    schema = s.tools["rich"].schema.parameters
    jsonschema.Draft202012Validator.check_schema(schema)
    assert not any(word in str(schema) for word in ("$", "prefixItems", "const", "anyOf"))
    assert schema["properties"]["json"]["description"] == "Odd name. (over 0; default 1)"
    kinds = s.robo.rich('[{"xy": [1, 2]}]', "left", 2, [True]).data["kinds"]
    assert kinds == ["Spot", "tuple", "Side", "float", "list"]
    assert s.call("python", code="robo.rich([{'xy': [0, 0]}]).data").error is None
    with pytest.raises(rp.ToolError, match="json=0: input should be greater than 0"):
        s.robo.rich([], json=0)


def test_its_faults_go_back_to_the_model_without_the_key(s):
    @s.tool
    def faulty(how: str):
        ways = {
            "rewind": lambda: s.rewind(0),
            "big": lambda: "x" * 10**6,
            "again": lambda: s.robo.faulty("big"),
        }
        if how == "key":
            raise ValueError("sk-canary-0123456789")
        return ways[how]()

    heard, hows = [], ("key", "rewind", "big", "again")
    planner = scripted(*(ToolCall("faulty", {"how": how}) for how in hows), heard=heard)
    s.run(planner=planner, api_key="sk-canary-0123456789")
    assert "ValueError: [hidden]" in heard[0]["error"]
    assert all("error" in data for data in heard[:4])
    assert s.result.termination_reason == "finish"
    assert "Traceback" in (log := (s.output_dir / "run.log").read_text())
    assert "canary" not in log.replace('"sk-canary', "")


def test_a_stop_ends_a_tool_that_loops(s):
    @s.tool
    def forever(robo):
        while True:
            robo.set_gripper(1, 1)

    running = s.start(planner=scripted(ToolCall("forever"), grip(1)))
    wait_until(lambda: s._episode.states.steps > 3)
    assert running.stop().termination_reason == "stopped"
    assert [one.result.error for one in s.trace] == ["The call was interrupted."]


def untyped(x): ...
def starred(*values: int): ...
def array(points: np.ndarray): ...
def finish(): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (untyped, "The argument x of the tool untyped needs a type"),
        (starred, "must take values as one named argument"),
        (array, "has an argument that JSON can't hold"),
        (finish, "can't be named 'finish'"),
        (lambda: 0, "can't be named '<lambda>'"),
        (dict, "must be a Python function"),
    ],
)
def test_a_function_that_is_no_tool_is_refused_at_once(s, function, message):
    with pytest.raises(rp.UsageError, match=message):
        s.tool(function)
    assert not s.options.tools
