from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.planners.flash.recording import record
from rpent_nb.testing import ToolCall
from tests.helpers import coder, known_code, move_object, play_known, scripted, write

pytestmark = pytest.mark.on_libero

BOTTLE, BASKET = "salad_dressing_1", "basket_1"


def solves_a_new_layout(session, **options):
    session.reset(seed=1)
    move_object(session, BOTTLE, dx=0.1)
    move_object(session, BASKET, dx=-0.12, dy=0.05)
    result = session.run(planner="flash", memory_dir="memory", **options)
    assert "grasp" not in [call.tool for call in session.trace], "That is the bundled plan."
    return result.environment_success and not result.privileged


def test_a_persons_run_is_recorded_and_follows_objects_that_moved(solved, capsys):
    command = ["flash", "record", str(solved.output_dir)]
    assert main(command) == 0
    plan = rp.load_plan("memory/flash/libero_object_swap/2.json")
    anchors = [step.anchor for step in plan.steps if step.tool == "move_to"]
    assert anchors == [BOTTLE] * 3 + [BASKET] * 2
    assert (plan.source.author, solved.result.privileged) == ("person", False)
    assert main(command) == 2
    assert "--force" in capsys.readouterr().err
    assert solves_a_new_layout(solved)


def test_a_planners_cells_are_recorded_from_the_session(session):
    assert session.run(**coder(known_code())).environment_success
    path = session.record_plan(author="model-written")
    assert path == Path("memory/flash/libero_object_swap/2.json").absolute()
    assert rp.load_plan(path).source.author == "model-written"
    assert solves_a_new_layout(session)
    assert session.result.plan_source.privileged is False


def test_a_plan_from_flashs_own_run_keeps_the_ground_truth_of_its_plan(session):
    assert not session.run(planner="flash").privileged
    assert session.run(planner=scripted()).assisted
    source = rp.load_plan(session.record_plan()).source
    assert (source.author, source.privileged) == ("flash", True)


def test_raw_steps_become_waypoints(solved):
    saved = rp.load(solved.result.output_dir)
    solved.reset()
    for action in saved.stepped_actions():
        solved.sim.step(action)
    assert [call.tool for call in solved.trace] == ["sim.step"]
    steps = rp.load_plan(solved.record_plan()).steps
    assert {step.tool for step in steps} == {"move_pose", "set_gripper"}
    assert len(steps) < 20
    assert solves_a_new_layout(solved)


def test_a_layout_made_by_hand_is_recorded_without_a_missed_grasp(session):
    move_object(session, BOTTLE, dx=0.1)
    assert not session.robo.grasp([-0.2, -0.08, 0.12]).data["ok"]
    session.robo.grasp([-0.1, -0.08, 0.12])
    session.robo.place([0.0, 0.26, 0.14])
    plan = rp.load_plan(session.record_plan())
    assert [(step.tool, step.anchor) for step in plan.steps] == [
        ("grasp", BOTTLE),
        ("place", BASKET),
    ]
    assert plan.steps[0].offsets["xyz"] == pytest.approx((0, 0, -0.026), abs=0.004)


def test_pixels_are_recorded_as_points_that_follow_their_objects(session):
    calls = [ToolCall("pick_up", {"point": [105, 107]})]
    calls.append(ToolCall("put_down", {"point": [125, 205], "step": 0}))
    result = session.run(planner=scripted(*calls), toolset="objects", image_size=256)
    assert result.environment_success, result.planner_error or session.trace
    plan = rp.load_plan(session.record_plan())
    assert [(step.tool, step.anchor, step.arguments) for step in plan.steps] == [
        ("pick_up", BOTTLE, {"camera": "agentview"}),
        ("put_down", BASKET, {"camera": "agentview"}),
    ]
    assert solves_a_new_layout(session, toolset="objects")
    assert ["point" in call.arguments for call in session.trace if call.tool == "put_down"] == [
        True
    ]


def test_a_plan_that_fails_its_trial_is_reported_and_loses_nothing(session, monkeypatch):
    session.robo.grasp([-0.2, -0.08, 0.12])
    session.robo.place([0.0, 0.26, 0.14])
    old = write("memory/flash/libero_object_swap/2.json", "The old plan.")
    convert = record.calls_to_steps

    def without_the_last_step(*given):
        anchors, steps = convert(*given)
        return anchors, steps[:-1]

    monkeypatch.setattr(record, "calls_to_steps", without_the_last_step)
    with pytest.warns(UserWarning, match=r"not solve its task on seed 0.* kept as 2\.old-1\.json"):
        path = session.record_plan(force=True)
    assert [step.tool for step in rp.load_plan(path).steps] == ["grasp"]
    assert old.with_name("2.old-1.json").read_text() == "The old plan."
    assert (len(session.trace), session.result.privileged) == (2, False)


def test_a_run_that_a_plan_cannot_repeat_is_refused(session):
    play_known(session, last=3)
    with pytest.raises(rp.UsageError, match="did not solve its task"):
        session.record_plan()
    move_object(session, "milk_1", dx=0.01)
    play_known(session, first=3)
    with pytest.raises(rp.UsageError, match=r"Call 4 of .* wrote to the simulator"):
        session.record_plan()
    assert not Path("memory").exists()
