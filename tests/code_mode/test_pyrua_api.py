"""`--robo-api pyrua`: PyRUA-Lean's signatures, defaults, steps, pixels and endings."""

import runpy
import shlex

import nbformat
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.code_mode import api_reference
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import listed, tool_table
from rpent_nb.magics.robo import run_cell
from rpent_nb.magics.steering import Steering
from rpent_nb.tools.pyrua import EpisodeFinished
from tests.helpers import FINISH, STUB, cell, python, run, snapshot, write

PYRUA = {**STUB, "robo_api": "pyrua", "image_size": 64}
# It moves on after the task is solved, which must end it.
POLICY = """
import PIL.Image, scipy
from pyrualean import EpisodeFinished, LiberoRobot

def run(robo: LiberoRobot):
    robo.move_to([-0.2, -0.08, 0.25])
    robo.move_to([-0.2, -0.08, 0.1])
    robo.set_gripper(robo.CLOSE, steps=12)
    for point in [(-0.2, -0.08, 0.3), (-0.1, 0.1, 0.3), (0.005, 0.258, 0.3), (0.005, 0.258, 0.19)]:
        robo.move_to(point, robo.CLOSE)
    display(PIL.Image.fromarray(robo.image(resolution="low")))
    log(robo.release().terminated)
    try:
        robo.move_to([0, 0.2, 0.3])
    except Exception:
        log("caught")
"""


@pytest.fixture
def pyrua():
    with rp.Session(**PYRUA) as session:
        yield session


def test_a_policy_runs_until_the_task_is_solved_and_its_export_does_the_same(session):
    result = session.run(policy=write("policy.py", POLICY), robo_api="pyrua")
    assert (result.environment_success, result.finish_status) == (True, "success")
    program = session.trace[0].result
    assert program.text.startswith("True\n[EpisodeFinished: terminated]\nCalls:\nmove_to(")
    assert program.error is None
    assert (program.images.size, list(program.images)) == (1024, ["agentview", "wrist", "shown1"])
    with runpy.run_path(str(session.export("again.py")))["s"] as again:
        assert snapshot(again) == snapshot(session)


def test_motions_have_its_defaults_results_and_limits(pyrua):
    robo = pyrua.robo
    assert robo.set_gripper(robo.CLOSE, 10).steps == 10
    move = robo.move_to(np.array([-0.05, 0, 0.3]))
    assert (move.reached, move.target_xyz) == (True, (-0.05, 0, 0.3))
    assert robo.state().gripper_opening == 0.08, "A move opens the fingers."
    turn = robo.rotate_wrist(delta_yaw=0.5)
    assert (turn.start, turn.target, turn.reached) == (0, 0.5, True)
    assert turn.final + turn.final_err == pytest.approx(0.5)
    assert robo.state().gripper_opening < 0.01, "A rotation closes them."
    assert not robo.rotate_pitch(target_pitch=1, max_steps=2).reached
    assert robo.move_pose([-0.05, 0, 0.3], target_pitch=1, max_steps=2).reached
    release = robo.release(max_steps=15)
    assert release.steps_used == 15
    assert release.start_gripper_opening < release.peak_gripper_opening == 0.08

    made = len(pyrua.trace)
    with pytest.raises(ValueError, match=r"is 0\.400 m, and one call may cover 0.3 m"):
        robo.move_to([*np.add(robo.state().eef_pos, [0, 0.4, 0])])
    with pytest.raises(ValueError, match=r"xyz takes 3 finite numbers, not \[0, 0\]"):
        robo.move_to([0, 0])
    assert len(pyrua.trace) == made
    with pytest.raises(RuntimeError, match="exactly one of target_yaw") as refusal:
        robo.rotate_wrist()
    assert refusal.value.tool == "rotate_wrist"


def test_steps_count_motions_and_pixels_are_of_1024_whatever_the_images_size():
    with rp.Session(**PYRUA | {"image_size": 256}) as session:
        robo = session.robo
        found = robo.list_objects().objects[0]
        row, col = (4 * value for value in found["point"])
        segment = robo.segment(point=(row, col))
        assert segment.box == [4 * found["box"][index] for index in (1, 0, 3, 2)]
        point = robo.back_project(row, col)
        assert (point.step, point.image_size) == (0, (1024, 1024))
        assert point.world_xyz == pytest.approx(segment.world_xyz, abs=0.06)
        first = robo.move_to([-0.1, 0, 0.3])
        robo.move_to([0, 0, 0.3])
        assert (robo.state().step, robo.state(1).eef_pos) == (2, first.final_eef_pos)
        assert robo.camera_meta()["width"] == 256
        with pytest.raises(rp.ToolError, match="No step 3: choose from 0-2"):
            robo.image(step=3)
        with pytest.raises(rp.ToolError, match="outside the image of 1024 x 1024"):
            robo.segment(point=(1024, 0))


def test_the_vla_skills_and_the_end_of_the_steps():
    heights = iter([-1] * 3 + [1] * 20)

    def dip(_observation):
        up = next(heights)
        return np.tile([0, 0, up, 0, 0, 0, up], (4, 1))

    with rp.Session(**PYRUA, vla=dip, max_episode_steps=40) as session:
        pick = session.robo.pi0_pick("pick it up")
        assert (pick.success, pick.terminated) == (True, False)
        assert pick.min_gripper_opening < 0.06
        assert pick.peak_lift_m >= 0.05
        refused = python(session, "robo.pi0_pick('it')", primitives="no-vla")
        assert "--primitives no-vla" in refused.error
        contact = session.robo.pi0_doubled("push")
        assert (contact.success, contact.truncated) == (False, True)
        with pytest.raises(EpisodeFinished, match="truncated"):
            session.robo.release()


def test_a_run_is_replayed_rewound_reopened_and_run_again_as_a_notebook(session):
    codes = [
        "seen = [robo.state().eef_pos[0]]\n"
        "for x in (-0.1, 0):\n"
        "    seen += [robo.move_to([x, 0, 0.3]).max_steps, robo.state().eef_pos[0]]",
        "robo.rotate_wrist(delta_yaw=robo.state(1).eef_pos[0])",
    ]
    options = {"arm": "cells", "robo_api": "pyrua", "image_size": 512, "feedback": "brief"}
    script = [*map(cell, codes), FINISH]
    _, requests = run(session, script, "chat", **options, max_images=1)
    assert "gripper: float = -1.0, *, tol" in requests[0].system
    end, calls = snapshot(session), [call.code for call in session.trace]

    with rp.Session(replay=session.output_dir) as replayed:
        assert replayed.run().termination_reason == "finish"
        assert snapshot(replayed) == end

    notebook = nbformat.read(session.output_dir / "episode.ipynb", 4)
    names = {}
    exec(notebook.cells[1].source.removesuffix("%load_ext rpent_nb"), names)
    with names["s"] as again:
        for one in notebook.cells:
            if one.source.startswith("%%robo"):
                line, code = one.source.split("\n", 1)
                run_cell(Steering(names), shlex.split(line)[1:], code)
        assert [call.code for call in again.trace] == calls[:-1]
        assert (snapshot(again), again.trace[0].image_side) == (end, 512)

    # The first cell runs again with the API and the readings that it had, for a cell with ours.
    start, first = session.robo.state(0).eef_pos[0], session.robo.state(2).eef_pos[0]
    session.rewind(2)
    result = python(session, "seen")
    assert (result.data["value"], result.data.get("notice")) == (str([start, 80, first]), None)
    with rp.load(session.output_dir).session() as reopened:
        kept = reopened.options
        assert (kept.robo_api, kept.image_size, kept.feedback) == ("pyrua", 512, "brief")


def test_a_preview_reads_its_own_moves(pyrua):
    code = "robo.move_to([0, 0, 0.3])\nround(robo.state().eef_pos[0], 1) + 0"
    assert pyrua.preview("python", code=code).data["value"] == "0.0"
    assert pyrua.robo.state().eef_pos[0] < -0.1


def reference(**keywords):
    options = Options.build(robo_api="pyrua", policy_mode="code", **keywords)
    tools = listed(tool_table(robot_registry.make(options.robot), options))
    return api_reference.for_run(tools, options)


def test_the_reference_has_only_what_the_run_can_use(pyrua):
    text = reference(robot="stub")
    assert "robo.image(camera: str = 'agentview', *, resolution: str = 'high'" in text
    assert "MoveResult: target_xyz, final_eef_pos" in text
    assert not any(word in text for word in ("pi0_", "object_names", "pick_up", "rpent_nb"))
    assert "PickResult" in reference(robot="stub", vla=print)
    assert reference(robot="stub", vla=print, primitives="no-vla") == text
    assert ".object_names" in reference(robot="stub", perception="sim")
    assert "robo.done" not in reference(robot="stub", hide_success=True)
    assert "robo.read_text_file" in reference(robot="stub", guides=True)
    kitchen = reference(robot="robocasa")
    assert all(word in kitchen for word in ("navigate_to", "'hold'", "PixelPoint:", ".base_yaw"))

    prompt = str(pyrua.prompts(policy_mode="code", max_turns=7))
    assert "You have 7 cells" in prompt
    assert "shown are 64 x 64. Multiply a pixel of those by 16" in prompt
    assert "hand_xyz" not in prompt
    with pytest.raises(rp.UsageError, match="not for the robot robodojo"):
        Options.build(robot="robodojo", robo_api="pyrua")
