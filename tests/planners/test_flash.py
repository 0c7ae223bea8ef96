import json
import math
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.planners.flash.binding import bind
from rpent_nb.planners.flash.plan import BUNDLED, Plan, place
from rpent_nb.robots.libero import catalog
from tests.helpers import move_object, read_json

FLASH = {"planner": "flash", "perception": "sim"}
OWN = place(BUNDLED, "libero_object_swap", 2)


def changed_plan(change):
    content = read_json(OWN)
    change(content)
    Path("plan.json").write_text(json.dumps(content))
    return "plan.json"


@pytest.mark.parametrize("suite", ["libero_object", "libero_object_swap", "libero_object_task"])
def test_every_object_task_has_a_plan(suite):
    for task in catalog.tasks(suite):
        path = place(BUNDLED, suite, task.index)
        plan = Plan.read(path)
        assert (plan.suite, plan.task, plan.instruction) == (suite, task.index, task.instruction)
        assert plan.source.author == "model-written"
        assert plan.to_text() == path.read_text()


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_bundled_plan_solves_its_task(session, seed):
    session.reset(seed=seed)
    with pytest.warns(UserWarning, match="flash planner ignores --max-turns"):
        result = session.run(**FLASH, max_turns=1)
    assert (result.environment_success, result.finish_status) == (True, "success")
    assert (result.privileged, result.intervened, result.planner.cost) == (True, False, 0)
    assert len(result.hashes["plan"]) == 64


def test_a_run_is_recorded_and_follows_objects_that_moved(solved, capsys):
    words = ["flash", "record", str(solved.output_dir)]
    assert main(words) == 0
    plan = Plan.read(Path("memory/flash/libero_object_swap/2.json"))
    anchors = [step.anchor for step in plan.steps if step.tool == "move_to"]
    assert anchors == ["salad_dressing_1"] * 3 + ["basket_1"] * 2
    assert plan.source.author == "person"
    assert main(words) == 2
    assert "--force" in capsys.readouterr().err

    solved.reset()
    move_object(solved, "salad_dressing_1", dx=0.1)
    move_object(solved, "basket_1", dx=-0.12, dy=0.05)
    assert solved.run(**FLASH, memory_dir="memory").environment_success
    assert solved.trace[-2].arguments == {"gripper": -1, "steps": 20}  # Not the bundled plan.


def test_a_plan_follows_heading_and_height(session):
    def for_cheese(plan):
        plan.update(read_json(place(BUNDLED, "libero_object_swap", 1)))
        plan["anchors"]["cream_cheese_1"]["position"][2] += 0.3

    import mujoco

    quat = session.sim.data.joint("cream_cheese_1_joint0").qpos[3:]
    mujoco.mju_mulQuat(quat, [math.cos(0.5), 0, 0, math.sin(0.5)], quat.copy())
    session.run(**FLASH, plan=changed_plan(for_cheese))
    grasp = next(call for call in session.trace if call.tool == "set_gripper").result.data
    assert grasp["yaw"] == pytest.approx(1.0, abs=0.06)
    cheese, basket = (session.sim.data.body(f"{n}_1_main").xpos for n in ("cream_cheese", "basket"))
    assert math.dist(cheese[:2], basket[:2]) < 0.06


def test_a_missed_grasp_is_tried_again(session):
    def snatch(event):
        if getattr(event, "n", None) == 3:  # The hand is over the bottle.
            move_object(session, "salad_dressing_1", dx=0.09)

    unsubscribe = session.subscribe(snatch)
    result = session.run(**FLASH)
    unsubscribe()
    assert result.environment_success
    assert [call.tool for call in session.trace].count("set_gripper") == 2


def test_three_misses_end_in_failure(session):
    def too_high(plan):
        plan["steps"][1]["offset"][2] = 0.05

    result = session.run(**FLASH, plan=changed_plan(too_high))
    assert (result.termination_reason, result.finish_status) == ("finish", "failure")
    assert "failed 3 times" in result.finish_summary


def test_the_arm_does_not_move_without_its_anchor(session):
    result = session.run(**FLASH, plan=place(BUNDLED, "libero_object_swap", 6))
    assert (result.termination_reason, result.finish_status, result.steps) == (
        "finish",
        "failure",
        0,
    )
    assert result.finish_summary == "The anchor butter_1 was not found."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(schema_version=2), "schema_version 2, not 1. Upgrade"),
        (lambda plan: plan.pop("steps"), "steps is required"),
        (lambda plan: plan["steps"][0].update(anchor="cup"), "steps[0]: No anchor 'cup'"),
        (lambda plan: plan["steps"][0].update(tool="write_text_file"), "No motion"),
        (lambda plan: plan["steps"][0].update(offset=[0, math.nan, 0]), "finite"),
        (lambda plan: plan["steps"][2]["arguments"].update(steps=0), "steps[2]: set_gripper"),
    ],
)
def test_a_bad_plan_is_refused_before_the_run(session, change, message):
    with pytest.raises(rp.UsageError) as error:
        session.run(**FLASH, plan=changed_plan(change))
    assert message in str(error.value)
    assert session.result.planner is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "plan.json"
    path.write_bytes(OWN.read_text().replace("\n", "\r\n").encode(encoding))
    assert Plan.read(path) == Plan.read(OWN)


def test_only_a_run_solved_through_the_tools_is_recorded(solved, capsys):
    solved.sim.step([0] * 7)
    assert solved.result.steps
    assert main(["flash", "record", str(solved.output_dir)]) == 2
    assert "moved by sim.step()" in capsys.readouterr().err
    solved.rewind(3)
    assert main(["flash", "record", str(solved.output_dir)]) == 2
    assert "did not solve its task" in capsys.readouterr().err
    assert not Path("memory").exists()


def test_a_pull_follows_the_drawer_and_not_what_lies_under_its_end(table):
    x, y, _ = table.robo.segment("top drawer").data["top_center"]
    table.robo.move_pose([x, y + 0.11, 1.09], target_pitch=-1.57, target_yaw=0, target_roll=0)
    table.robo.move_to([x, y + 0.025, 1.09], tol=0.005)
    table.robo.set_gripper(1, 12)
    table.robo.move_to([x, y + 0.21, 1.09])
    table.robo.release()
    calls = table.trace[1:]
    seen = table.robo.list_objects(step=0).data["objects"]
    objects = {one["name"]: one["top_center"] for one in seen}
    drawer = "wooden_cabinet_1_cabinet_top"
    assert bind(calls, objects) == [drawer, drawer, None, drawer, None]


def test_it_is_stepped_and_forked_in_mid_grasp(session):
    run = session.start(planner="flash", perception="sim", paused=True)
    while call := run.next(60):
        assert run.step().error is None
        assert session.trace[-1].code == call.code
    assert (run.wait().environment_success, run.wait().intervened) == (True, False)
    lift = next(n for n, call in enumerate(session.trace, 2) if call.tool == "set_gripper")
    assert run.fork(at=lift).wait(60).environment_success
    first, second = ([call.code for call in branch.trace] for branch in session.branches.values())
    assert first == second
