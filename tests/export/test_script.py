import json
import runpy
import shutil

import nbclient
import nbformat
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import move_object, planner, snapshot, write

HOSTILE = "Hm.\rraise SystemExit\n%%bash\x00\u2028 # coding: rot13"


@pytest.mark.on_libero
def test_a_script_reproduces_every_kind_of_call_in_its_place(session):
    def body(toolkit):
        toolkit.report_turn(HOSTILE)
        toolkit.dispatch("set_gripper", gripper=1, steps=2)
        toolkit.dispatch("release")
        toolkit.dispatch_raw("release", "{not json")
        toolkit.dispatch(HOSTILE)
        toolkit.dispatch("list_objects")
        toolkit.dispatch("read_text_file", path="guides/robot.md")
        toolkit.dispatch("view_env_state", step=5)
        toolkit.dispatch("move_to", xyz=[0, 0.2, 0.3])  # The step limit cuts it short.

    run = session.start(planner=planner(body), paused=True, perception="sim", max_episode_steps=9)
    run.edit(steps=3)
    run.step()
    run.reject()
    run.resume()
    run.wait(60)
    session.sim.step([0.1, 0, 0, 0, 0, 0, 1])
    move_object(session, "milk_1", dx=0.05)
    assert len(session.trace) == 10
    session.sim.model.opt.gravity[2] = -3
    session.sim.model.opt.density = 2
    session.robo.write_text_file("scratch/a", "b")
    session.robo.finish("stuck", HOSTILE)
    session.robo.set_gripper(-1)

    path = session.export("script.py")
    assert "robo.set_gripper(gripper=1.0, steps=3)" in path.read_text()
    assert "# Hm. raise SystemExit" in path.read_text()
    with runpy.run_path(path)["s"] as again:
        assert snapshot(again) == snapshot(session)
        assert [call.steps for call in again.trace] == [call.steps for call in session.trace]
        assert again.trace[6].result.data == session.trace[6].result.data
        assert again.trace[-2].arguments["summary"] == HOSTILE
        assert (again.result.privileged, again.result.replayable) == (True, False)


@pytest.mark.slow
def test_a_notebook_of_another_branch_solves_the_task_again(solved):
    solved.rewind(2)
    assert main(["export", str(solved.output_dir), "again.IPYNB", "--branch", "main"]) == 0
    notebook = nbformat.read("again.IPYNB", 4)
    nbformat.validate(notebook)
    assert len(notebook.cells) == 9
    nbclient.execute(notebook, timeout=600)
    assert "7 calls, solved" in notebook.cells[-1].outputs[0].data["text/plain"]


def test_nothing_is_overwritten(session):
    mine = write("mine.py", "mine")
    for path, message in (
        ("mine.py", "File exists"),
        ("a.txt", r"choose from \.py, \.ipynb"),
        ("mine.py/inside.py", "Not a directory"),
    ):
        with pytest.raises(rp.UsageError, match=message):
            session.export(path)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [
        {"tool": "release();import os#"},
        {"arguments": {"a=1);import os#": 1}},
        {"tool": "sim.write", "arguments": {"data.time=0;import os#": 1}},
        {"tool": "sim.write", "arguments": {"data.time": "os"}},
    ],
)
def test_a_run_directory_cannot_put_code_in_a_script(session, change):
    session.robo.release()
    folder = shutil.copytree(session.output_dir, "theirs")
    line = json.loads((session.output_dir / "trace.jsonl").read_text())
    write(f"{folder}/trace.jsonl", json.dumps(line | change))
    with pytest.raises(rp.RPentError, match="os"):
        rp.load(folder).export("script.py")
