import json
import math
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.planners.flash.plan import MOTIONS
from rpent_nb.planners.flash.plan_store import BUNDLED, plan_path
from rpent_nb.robots.libero import catalog
from tests.helpers import move_object, read_json, write

OWN = plan_path(BUNDLED, "libero_object_swap", 2)
ORIGINALS = ["libero_spatial", "libero_object", "libero_goal", "libero_10"]
BOTTLE = "salad_dressing_1"


def changed_plan(change, path=OWN):
    content = read_json(path)
    change(content)
    return write("plan.json", json.dumps(content))


def first(session, tool):
    return next(call for call in session.trace if call.tool == tool)


def true_xy(session, name):
    return session.sim.data.body(f"{name}_main").xpos[:2].copy()


@pytest.mark.parametrize("suite", [*catalog.LEADERBOARD, *ORIGINALS])
def test_every_task_has_a_plan(suite):
    for task in catalog.tasks(suite):
        plan = rp.load_plan(suite=suite, task=task.index)
        assert (plan.suite, plan.task, plan.instruction) == (suite, task.index, task.instruction)
        assert (plan.source.author, plan.source.seed < 10) == ("model-written", True)
        assert plan.anchors
        assert plan.to_text() == plan_path(BUNDLED, suite, task.index).read_text()


@pytest.mark.on_libero
def test_a_bundled_plan_solves_its_task(session):
    session.reset(seed=1)
    with pytest.warns(UserWarning, match="flash planner ignores --max-turns"):
        result = session.run(planner="flash", max_turns=1)
    assert (result.environment_success, result.finish_status) == (True, "success")
    assert (result.privileged, result.intervened, result.planner.cost) == (False, False, 0)
    assert len(result.hashes["plan"]) == 64


@pytest.mark.on_libero
def test_replay_reaches_no_pose_or_mask_and_follows_an_object_moved_10_cm(session, monkeypatch):
    from rpent_nb.robots.mujoco_sim.scene import Scene
    from rpent_nb.robots.mujoco_sim.state_renderer import MujocoStateRenderer
    from rpent_nb.robots.privileged.object_poses import GroundTruthScene

    def forbidden(*_):
        raise AssertionError("Ground truth was read.")

    moved = true_xy(session, BOTTLE) + np.array([0.1, 0])
    move_object(session, BOTTLE, dx=0.1)
    monkeypatch.setattr(MujocoStateRenderer, "segmentation", forbidden)
    monkeypatch.setattr(GroundTruthScene, "__init__", forbidden)
    monkeypatch.setattr(Scene, "objects", property(forbidden), raising=False)
    result = session.run(planner="flash")
    assert (result.environment_success, result.privileged) == (True, False)
    assert math.dist(first(session, "grasp").arguments["xyz"][:2], moved) < 0.004
    assert {call.tool for call in session.trace[1:]} <= {*MOTIONS, "locate", "finish"}
    assert not any(tool.privileged for tool in session.tools.values())
    with pytest.raises(rp.ToolError, match="reads ground truth"):
        session.call("survey")
    session.reset()
    assert "Ground truth was read" in session.run(planner="flash", perception="sim").planner_error


@pytest.mark.on_libero
def test_the_gripper_goes_to_where_an_object_is_drawn_and_not_to_where_it_is(session):
    model, truth = session.sim.model, true_xy(session, BOTTLE)
    body = model.body(f"{BOTTLE}_main").id
    drawn = (model.body_rootid[model.geom_bodyid] == body) & (model.geom_group == 1)
    model.geom_pos[drawn] += session.sim.data.xmat[body].reshape(3, 3).T @ [0.1, 0, 0]
    result = session.run(planner="flash")
    assert (
        math.dist(first(session, "grasp").arguments["xyz"][:2], truth + np.array([0.1, 0])) < 0.004
    )
    assert (result.termination_reason, result.finish_status) == ("finish", "failure")
    assert result.finish_summary == "Step 2, grasp, failed 3 times. The fingers closed on nothing."


@pytest.mark.on_libero
def test_a_plan_follows_heading_and_height(session):
    import mujoco

    def recorded_higher(plan):
        plan["anchors"]["cream_cheese_1"]["position"][2] += 0.3

    quat = session.sim.data.joint("cream_cheese_1_joint0").qpos[3:]
    mujoco.mju_mulQuat(quat, [math.cos(0.5), 0, 0, math.sin(0.5)], quat.copy())
    plan = changed_plan(recorded_higher, plan_path(BUNDLED, "libero_object_swap", 1))
    session.run(planner="flash", plan=plan)
    assert first(session, "grasp").result.data["yaw"] == pytest.approx(1.0, abs=0.08)
    assert math.dist(true_xy(session, "cream_cheese_1"), true_xy(session, "basket_1")) < 0.06


@pytest.mark.slow
def test_identical_bowls_are_told_apart_by_their_relation():
    with rp.Session(suite="libero_spatial_swap", task=7, seed=1) as s:
        relation = rp.load_plan(suite="libero_spatial_swap", task=7).anchors["akita_black_bowl_1"]
        assert (relation.relation.kind, relation.relation.to) == ("on", "flat_stove_1")
        assert s.run(planner="flash").environment_success

        s.reset()
        one, other = (s.sim.data.joint(f"akita_black_bowl_{n}_joint0").qpos for n in (1, 2))
        one[:], other[:] = other.copy(), one.copy()
        s.run(planner="flash")
        assert math.dist(true_xy(s, "akita_black_bowl_2"), true_xy(s, "plate_1")) < 0.03

        s.reset()
        s.sim.data.joint("akita_black_bowl_1_joint0").qpos[:3] = (0, 5, 0)
        result = s.run(planner="flash")
        assert result.finish_summary.endswith("nothing that looks like it is on flat_stove_1.")
        assert result.steps == 0


@pytest.mark.on_libero
def test_a_missed_grasp_is_tried_again(session):
    run = session.start(planner="flash", break_on="grasp")
    run.next(60)
    move_object(session, BOTTLE, dx=0.09)
    run.clear_breakpoints()
    run.resume()
    assert run.wait(60).environment_success
    assert [call.result.data["ok"] for call in session.trace if call.tool == "grasp"] == [0, 1]


@pytest.mark.on_libero
def test_the_arm_does_not_move_without_its_anchor(session):
    result = session.run(planner="flash", plan=plan_path(BUNDLED, "libero_object_swap", 6))
    assert (result.termination_reason, result.finish_status) == ("finish", "failure")
    assert result.finish_summary.startswith("The anchor butter_1 was not found: nothing in view")
    assert result.steps == 0

    result = session.run(
        planner="flash", plan=changed_plan(lambda plan: plan["anchors"][BOTTLE].update(look="?"))
    )
    assert f"The look of '{BOTTLE}' can't be read" in result.finish_summary
    assert result.steps == 0


@pytest.mark.parametrize("seed", [0, 4, 7])
@pytest.mark.on_libero
def test_another_object_is_not_taken_for_one_that_has_gone(session, seed):
    session.reset(seed=seed)
    move_object(session, BOTTLE, dy=2)
    result = session.run(planner="flash")
    assert result.finish_summary.startswith(f"The anchor {BOTTLE} was not found")
    assert result.steps == 0


@pytest.mark.on_libero
def test_with_the_simulators_masks_the_run_is_privileged(session):
    result = session.run(planner="flash", perception="sim", no_images=True)
    assert (result.environment_success, result.privileged) == (True, True)
    with pytest.raises(rp.UsageError, match="finds objects by colour"):
        session.run(planner="flash", no_images=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(schema_version=2), "schema_version 2, not 1. Upgrade"),
        (lambda plan: plan.pop("steps"), "steps is required"),
        (lambda plan: plan["steps"][0].update(anchor="cup"), "steps[0]: No anchor 'cup'"),
        (lambda plan: plan["steps"][0].update(tool="write_text_file"), "No motion"),
        (lambda plan: plan["steps"][0].update(offsets={"xyz": [0, math.nan, 0]}), "steps"),
        (lambda plan: plan["steps"][2]["arguments"].update(width=1), "steps[2]: place: width"),
        (lambda plan: plan["anchors"][BOTTLE].update(after=1), "before it can be seen"),
        (
            lambda plan: plan["steps"].append({"tool": "pi0_pick", "arguments": {"prompt": "x"}}),
            "needs pi0_pick, for steps[3]. Give --vla-endpoint or --vla.",
        ),
    ],
)
@pytest.mark.on_libero
def test_a_bad_plan_is_refused_before_the_run(session, change, message):
    with pytest.raises(rp.UsageError) as error:
        session.run(planner="flash", plan=changed_plan(change))
    assert message in str(error.value)
    assert session.result.planner is None


def test_a_missing_plan_is_named():
    with pytest.raises(rp.UsageError, match=r"No file .*none\.json"):
        rp.load_plan("none.json")
    with pytest.raises(rp.UsageError, match=r"No plan for libero_90 task 4\. There are plans in"):
        rp.load_plan(suite="libero_90", task=4)
    with pytest.raises(rp.UsageError, match="either a path, or a suite"):
        rp.load_plan()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_reads_the_same(encoding):
    Path("plan.json").write_bytes(OWN.read_text().replace("\n", "\r\n").encode(encoding))
    assert rp.load_plan("plan.json") == rp.load_plan(OWN)


def test_a_plan_is_shown_with_its_text_as_text():
    plan = rp.load_plan(changed_plan(lambda plan: plan.update(instruction="<script>x</script>")))
    page = plan._repr_html_()
    assert "<script>" not in page
    assert (page.count("<li>"), page.count('class="rpent-anchor"')) == (3, 2)
    target = np.add(plan.anchors[BOTTLE].position, plan.steps[1].offsets["xyz"]).round(4).tolist()
    assert f"  2 grasp(xyz={target}" in repr(plan)


@pytest.mark.on_libero
def test_it_is_stepped_and_forked_in_mid_grasp(session):
    run = session.start(planner="flash", paused=True)
    while call := run.next(60):
        assert run.step().error is None
        assert session.trace[-1].code == call.code
    assert (run.wait().environment_success, run.wait().intervened) == (True, False)
    lifted = next(n for n, call in enumerate(session.trace, 1) if call.tool == "grasp")
    assert run.fork(at=lifted).wait(60).environment_success
    one, other = ([call.code for call in branch.trace] for branch in session.branches.values())
    assert one == other
