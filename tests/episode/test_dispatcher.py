import inspect
import json

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpent_nb as rp
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.config.options import Options
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.robots.libero import Libero
from tests.helpers import planner

TOOLS = tool_table(Libero(), Options.build(perception="sim"))
BAD_CALLS = [
    ("fly", {}, "No tool 'fly'. Choose from: move_to,"),
    ("move_to", {"xzy": [0, 0, 0.3]}, "No argument 'xzy'. Did you mean xyz? Choose from: xyz,"),
    ("move_to", {}, "xyz is required"),
    ("move_to", {"xyz": [0, float("nan"), 0.3]}, "xyz[1]='nan': input should be a finite number"),
    ("move_to", {"xyz": [0, 0]}, "xyz=[0, 0]: list should have at least 3 items"),
    ("move_to", {"xyz": [5, 0, 0.3]}, "far outside the workspace: x -1.60 to 0.80,"),
    ("move_to", {"xyz": [0, 0, 0.3], "gripper": True}, "gripper=True"),
    ("set_gripper", {"gripper": 2}, "gripper=2: input should be less than or equal to 1"),
    ("rotate_wrist", {}, "exactly one of target_yaw and delta_yaw"),
    ("back_project", {"row": 512, "col": 0}, "row=512 is outside the image: choose from 0-511"),
    ("back_project", {"row": 1, "col": 1, "camera": "top"}, "'agentview' or 'wrist'"),
    ("view_env_state", {"step": 99}, "No step 99"),
    ("finish", {"status": "done"}, "'success', 'failure' or 'stuck'"),
]


@pytest.mark.parametrize(("tool", "arguments", "message"), BAD_CALLS)
def test_a_persons_bad_call_raises_and_moves_nothing(session, tool, arguments, message):
    before = session.sim.data.qpos.copy()
    with pytest.raises(rp.RPentError) as error:
        session.call(tool, **arguments)
    assert message in str(error.value)
    assert "\n" not in str(error.value)
    assert np.array_equal(session.sim.data.qpos, before)
    (call,) = rp.load(session.output_dir).trace
    assert (call.tool, call.result.error) == (tool, str(error.value))
    json.loads((session.output_dir / "trace.jsonl").read_text(), parse_constant=pytest.fail)


def test_a_planners_bad_calls_come_back_as_errors(session):
    errors = []

    def body(toolkit):
        errors.extend(toolkit.dispatch(tool, **arguments).error for tool, arguments, _ in BAD_CALLS)
        toolkit.dispatch("finish", status="stuck")

    result = session.run(planner=planner(body))
    assert all(message in error for error, (*_, message) in zip(errors, BAD_CALLS, strict=True))
    assert (result.termination_reason, result.steps) == ("finish", 0)


def test_unambiguous_slips_are_accepted():
    arguments = {"xyz": "[0, 0.1, 0.3]", "gripper": "-1", "max_steps": 20.0, "tol": None}
    assert TOOLS["move_to"].validate(arguments) == {
        "xyz": [0, 0.1, 0.3],
        "gripper": -1,
        "max_steps": 20,
    }
    assert TOOLS["move_to"].validate(to_jsonable({"xyz": np.float32([0, 0, 0.5])}))["xyz"] == [
        0,
        0,
        0.5,
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=6,
)


@pytest.mark.parametrize("name", TOOLS)
def test_any_arguments_either_fit_the_schema_or_give_one_line(name):
    schema = TOOLS[name].schema.parameters
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    @given(st.dictionaries(st.sampled_from(list(schema["properties"])), VALUES))
    def check(arguments):
        try:
            validator.validate(TOOLS[name].validate(to_jsonable(arguments)))
        except rp.ToolError as error:
            assert len(str(error).splitlines()) == 1  # noqa: PT017

    check()


def test_every_argument_is_described():
    for tool in TOOLS.values():
        assert tool.schema.description
        assert all(field["description"] for field in tool.schema.parameters["properties"].values())
        assert "anyOf" not in json.dumps(tool.schema.parameters)


def test_robo_has_signatures_help_and_completion(session):
    robo = session.robo
    assert {"move_to", "finish"} <= set(dir(robo))
    assert list(inspect.signature(robo.set_gripper).parameters) == ["gripper", "steps"]
    assert "A firm grasp" in robo.set_gripper.__doc__
    assert robo.set_gripper(1, 3).data["steps"] == 3
    assert not hasattr(robo, "fly")
    with pytest.raises(rp.ToolError, match="at most once"):
        robo.set_gripper(1, gripper=1)


def test_ground_truth_must_be_asked_for(session):
    with pytest.raises(rp.ToolError, match="Give point="):
        session.call("segment", prompt="milk")
    with pytest.raises(rp.ToolError, match="needs vla_endpoint or vla"):
        session.call("pi0_pick", prompt="milk")
    assert all("name" not in seen for seen in session.call("list_objects").data["objects"])
    assert not session.result.privileged
