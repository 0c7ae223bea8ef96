"""Recipes in RPent's format. Every case is our own."""

import json
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.cli.flash import generate
from tests.helpers import KNOWN_CALLS, move_object, write

UP = {"action": "move_to", "xyz": [0, 0, 0.3]}
RECIPE = "theirs/recipe_goal_swap_t1_s0.jsonl"


def recipe(path, *lines):
    text = "\r\n\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    write(path, f"\ufeff{text}\r\n")
    return path


def known_lines():
    """The known episode. RPent's moves must be told to keep the fingers closed."""
    lines = [{"action": call.name, **call.arguments} for call in KNOWN_CALLS]
    return [*lines[:3], *(line | {"gripper": 1} for line in lines[3:-1]), lines[-1]]


@pytest.mark.on_libero
def test_a_recipe_in_a_memory_runs_as_it_is_and_follows_the_objects(session):
    recipe("memory/task-specific/object_swap_t2_s0_recipe.jsonl", *known_lines())
    recipe("memory/_inbox/object_swap_t2_s0_recipe.jsonl", "a draft")
    session.reset(seed=1)
    move_object(session, "salad_dressing_1", dx=0.1)
    result = session.run(planner="flash", memory_dir="memory")
    assert (result.environment_success, result.privileged) == (True, False)
    assert dict(result.plan_source) == {
        "author": "RPent's recipe object_swap_t2_s0_recipe.jsonl",
        "seed": 0,
        "privileged": False,
    }
    assert not Path("memory/flash").exists()


def test_a_recipe_of_any_name_runs_at_its_own_positions(session):
    result = session.run(planner="flash", plan=recipe("mine.jsonl", *known_lines()))
    assert result.environment_success
    with pytest.raises(rp.UsageError, match="does not say its task"):
        rp.import_plans("mine.jsonl")


def test_a_move_that_uses_all_its_steps_is_not_made_again(session):
    session.run(planner="flash", plan=recipe("mine.jsonl", UP | {"max_steps": 2}))
    assert [call.tool for call in session.trace].count("move_to") == 1


def test_the_last_attempt_is_kept_with_rpents_defaults():
    recipe(
        RECIPE,
        {"_comment": "two attempts"},
        {"action": "release"},
        {"action": "reset"},
        {"action": "segment", "point": [900, 1000], "score_thresh": 0.1},
        {"action": "rotate_wrist", "target_yaw": 0.2, "delta_yaw": 1},
        {"action": "set_gripper"},
        {"action": "release", "steps": 7},
        {"action": "pi0_pick", "prompt": "open it", "lift_thresh": 999},
        {"step": 5, **UP},
        UP | {"action": "move_pose", "yaw_step": 0.04},
        {"action": "reset"},
    )
    write("theirs/goal_swap_t1_s0.json", '{"regime": "strict"}')
    plan = rp.load_plan(RECIPE)
    pose = {"step_clip": 0.02, "pitch_step": 0.08, "yaw_step": 0.04}
    assert [step.arguments for step in plan.steps] == [
        {"target_yaw": 0.2, "gripper": 1},
        {"gripper": -1},
        {"max_steps": 7, "wait": True},
        {"prompt": "open it", "lift_thresh": 1},
        {"xyz": UP["xyz"], "gripper": -1, "per_axis": True},
        {"xyz": UP["xyz"], "gripper": -1, "per_axis": True, **pose},
    ]
    assert (plan.suite, plan.task, plan.source.privileged) == ("libero_goal_swap", 1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"action": "move_to", "xyz": [0,', "is not JSON"),
        ("[" * 5000, "is not JSON"),
        ({"version": 2, "tool": "release"}, "damaged, or of another version"),
        ([1], "has no action"),
        ({"action": "dance"}, "No action 'dance'"),
        ({"action": "wam_act"}, "which rpent-nb does not have"),
        (UP | {"speed": 2}, "No argument 'speed'"),
        (UP | {"xyz": [0, 0, float("nan")]}, "xyz"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(rp.UsageError, match=f"^{RECIPE}, line 3: ") as error:
        rp.import_plans(recipe(RECIPE, UP, line))
    assert message in str(error.value)


def test_a_recipe_that_is_too_long_is_refused():
    with pytest.raises(rp.UsageError, match="at most 1,000 calls"):
        rp.import_plans(recipe(RECIPE, *[UP] * 1001))


def test_a_bad_file_does_not_stop_the_import_of_a_folder(capsys):
    recipe("theirs/a/goal_swap_t0_s0_recipe.jsonl", UP, "{")
    recipe("theirs/a/Goal_Swap_t1_s10_Recipe.JSONL", {"action": "release"})
    recipe("theirs/b/recipe_goal_swap_t1_s2.jsonl", UP)
    recipe("theirs/b/recipe_goal_swap_t2_s0.jsonl", {"comment": "Nothing worked."})
    recipe("theirs/b/recipe_goal_swap_t3_s0.jsonl", UP)
    assert main(["flash", "import", "theirs"]) == 2
    printed = capsys.readouterr()
    assert "Wrote 2 plans, and could not import 1:" in printed.err
    assert "goal_swap_t0_s0_recipe.jsonl, line 3" in printed.err
    assert "t2_s0.jsonl holds no call that moves the robot" in printed.err
    assert "is the second plan for libero_goal_swap task 1" in printed.err
    assert sorted(path.name for path in Path("memory").rglob("*.json")) == ["1.json", "3.json"]
    assert rp.load_plan(suite="libero_goal_swap", task=1, memory_dir="memory").source.seed == 2


def test_a_recipe_without_motions_leaves_the_task_to_the_bundled_plan():
    recipe(RECIPE, "")
    found = rp.load_plan(suite="libero_goal_swap", task=1, memory_dir="theirs")
    assert found == rp.load_plan(suite="libero_goal_swap", task=1)


def test_generate_takes_only_a_recipe_whose_audit_says_that_it_was_solved():
    calls, audit = Path(recipe(RECIPE, UP)), Path("audits/goal_swap_t1_s0.json")
    solved = {"libero_terminated": True, "task_id": 1, "regime": "strict"}
    for content, path, destination, message in [
        (solved | {"libero_terminated": "false"}, audit, "m/flash", "was not solved"),
        (solved | {"seed": 3}, audit, "m/flash", "has seed=3, but its name has 0"),
        (solved, Path("goal_swap_t2_s0.json"), "m/flash", "do not name the same episode"),
        ([], audit, "m/flash", "not a JSON object"),
        (solved, audit, "m", "such as m/flash"),
    ]:
        write(path, json.dumps(content))
        with pytest.raises(rp.UsageError, match=message):
            generate(path, calls, Path(destination))
    assert not Path("m").exists()
    with pytest.warns(UserWarning, match="--segments is ignored"):
        assert generate(audit, calls, Path("m/flash"), segments=Path("segments")) == 0
    assert rp.load_plan("m/flash/libero_goal_swap/1.json").source.privileged


def test_a_robot_without_object_poses_records_no_plan(session):
    assert session.run(planner="flash", plan=recipe("a.jsonl", *known_lines())).environment_success
    with pytest.raises(rp.UsageError, match="stub gives no object poses"):
        session.record_plan()
