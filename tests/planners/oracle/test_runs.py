"""The oracle planner on the stub robot, with stand-ins for the pointing tools.

The stand-ins work only if the pixel is on the right thing, so these tests measure the oracle alone.
"""

import pytest

import rpent_nb as rp
from rpent_nb.testing.stub import BareStubRobot
from tests.env.plugins import registered
from tests.helpers import STUB, play_known

OUT_OF_SIGHT_M = (-0.9, 0.9)


def pick_up(robo, point: list[int], camera: str = "agentview", step: int = -1) -> dict:
    """Close the fingers on the middle of the object at a pixel, and lift it."""
    x, y, z = robo.segment(point=point, camera=camera, step=step).data["top_center"]
    robo.move_to([x, y, 0.3], gripper=-1)
    robo.move_to([x, y, z - 0.02], gripper=-1, tol=0.003)
    robo.set_gripper(gripper=1, steps=12)
    return {"ok": robo.move_to([x, y, 0.35], gripper=1).data["opening"] > 0.01}


def put_down(robo, point: list[int], camera: str = "agentview", step: int = -1) -> dict:
    """Let go above a pixel, a little toward the camera so as to be inside a far wall."""
    x, y, _ = robo.back_project(*point, camera=camera, step=step).data["xyz"]
    robo.move_to([x + 0.01, y, 0.35], gripper=1, tol=0.003)
    robo.set_gripper(gripper=-1, steps=20)
    return {"ok": True}


def look_at(xyz: list[float]) -> dict:
    """Claim to look, and stay still."""
    return {"ok": True}


STAND_INS = {"tools": [pick_up, put_down, look_at], "perception": "sim"}


def run(session, **options):
    return session.run(planner="oracle", **STAND_INS | options)


def calls(session):
    return [(call.tool, call.arguments) for call in session.trace if call.author == "planner"]


def tools(session):
    return [tool for tool, _ in calls(session)]


def summary(session):
    return session.trace[-1].arguments["summary"]


@pytest.mark.parametrize(
    "options", [{}, {"hide_success": True}, {"image_size": 96}, {"no_images": True}], ids=str
)
def test_it_makes_one_call_for_each_step(session, options):
    result = run(session, **options)
    assert tools(session) == ["pick_up", "put_down", "finish"]
    assert session.success
    assert result.finish_status == "success"


def test_it_keeps_holding_what_is_to_be_lifted(session):
    session.reset(suite="stub_lift", task=2)
    run(session)
    assert tools(session) == ["pick_up", "finish"]
    assert session.success


def test_it_is_privileged_even_if_it_only_finishes(solved):
    assert not solved.result.privileged
    assert solved.run(planner="oracle").privileged
    assert tools(solved) == ["finish"]


def test_the_seed_decides_the_pixels(session):
    pixels = []
    for seed in (1, 1, 2):
        session.reset(seed=seed)
        run(session)
        pixels.append(calls(session))
    assert pixels[0] == pixels[1] != pixels[2]


def test_a_fork_goes_on_with_the_same_calls(session):
    run(session)
    first = calls(session)
    session.fork(at=1).wait()
    assert calls(session) == first
    assert session.success


def test_it_puts_down_the_right_object_if_that_is_held_already(session):
    play_known(session, last=4)
    run(session)
    assert tools(session) == ["put_down", "finish"]
    assert session.success


def test_it_puts_the_wrong_object_aside(session):
    session.reset(task=1)
    play_known(session, last=4)
    run(session)
    assert tools(session) == ["put_down", "pick_up", "put_down", "finish"]
    assert session.success


def test_it_points_into_an_earlier_image_if_the_arm_hides_the_object(session):
    session.reset(task=3)
    session.robo.move_to([0.15, -0.185, 0.008], tol=0.003)
    run(session)
    assert calls(session)[0][1]["step"] == 0
    assert session.success


def test_it_looks_once_for_what_no_camera_shows(session):
    session.sim.data.objects[0, :2] = OUT_OF_SIGHT_M
    assert run(session).finish_status == "failure"
    assert tools(session) == ["look_at", "finish"]
    assert calls(session)[0][1]["xyz"][:2] == list(OUT_OF_SIGHT_M)
    assert "no camera shows" in summary(session)


def test_it_looks_for_a_hidden_destination_before_it_picks_up(session):
    session.sim.data.objects[-1, :2] = OUT_OF_SIGHT_M
    run(session)
    assert tools(session)[:2] == ["look_at", "pick_up"]


def test_a_failed_call_ends_the_run(session):
    def pick_up(point: list[int]) -> dict:
        """Fail."""
        return {"ok": False, "problem": "It is too wide."}

    assert run(session, tools=[pick_up]).finish_status == "failure"
    assert tools(session) == ["pick_up", "finish"]
    assert summary(session).endswith("basket_1): It is too wide.")


def test_a_step_that_was_ok_but_missed_is_not_repeated(session):
    def put_down(robo, point: list[int]) -> dict:
        """Let go on the spot."""
        robo.set_gripper(gripper=-1, steps=20)
        return {"ok": True}

    assert run(session, tools=[pick_up, put_down]).finish_status == "failure"
    assert tools(session) == ["pick_up", "put_down", "finish"]
    assert "unmet: In(salad_dressing_1, basket_1)" in summary(session)


def test_a_disabled_tool_ends_the_run(session):
    assert session.run(planner="oracle", disabled_tools=["pick_up"]).finish_status == "failure"
    assert summary(session).startswith("Could not pick up salad_dressing_1")


def test_code_mode_is_refused(session):
    with pytest.raises(rp.UsageError, match="writes no code"):
        session.run(planner="oracle", policy_mode="code")


def test_a_robot_with_no_oracle_is_refused():
    with registered(bare=BareStubRobot), rp.Session(**STUB | {"robot": "bare"}) as session:
        with pytest.raises(rp.UsageError, match="The robot bare has no oracle"):
            session.run(planner="oracle")
        assert len(session.trace) == 0
