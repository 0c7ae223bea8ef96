"""What version 1 of each format stored. Every release must open it: never rewrite `v1/`."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.testing import ScriptedServer
from tests.env.plugins import files_under
from tests.helpers import FINISH, KNOWN, model_output, snapshot

LIFT = {"robot": "robosuite", "suite": "Lift"}

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(Path(__file__).with_name("v1"), ".", dirs_exist_ok=True)


def test_a_run_opens_whole():
    saved = rp.load("run")
    result = saved.result
    assert (result.episode, result.steps) == ("libero_object_swap task 2 seed 0", 9)
    assert result.verdict == "not solved, finish(stuck), intervened"
    assert (result.user_tools, result.sandbox) == (["pinch"], "bubblewrap")
    tools = {name: [call.tool for call in one.trace] for name, one in saved.branches.items()}
    assert tools == {
        "main": ["pinch", "set_gripper", "move_to", "finish"],
        "branch-2": ["pinch", "sim.write", "sim.step"],
        "branch-3": ["python", "set_gripper", "finish"],
    }
    assert (saved.trace[1].proposed["steps"], saved.trace[1].arguments["steps"]) == (9, 3)
    assert saved.branches["branch-3"].trace[0].result.text.startswith("closed\n")
    assert saved.actions.shape == (19, 7)
    assert len(saved.transcript) == 14
    assert [m.text for m in saved.transcript if m.author == "person"] == ["Gently."]
    assert all((saved.output_dir / path).is_file() for m in saved.transcript for path in m.images)
    assert main(["verify", "run"]) == 0


def test_a_runs_earlier_runs_are_pieced_together():
    saved = rp.load("run")
    runs = [(r.planner, r.model, r.branch, r.last_call, r.turns) for r in saved.result.runs]
    assert runs == [
        ("api", "anthropic:scripted", "main", 4, 3),
        ("Scripted", None, "branch-3", 3, 2),
    ]
    assert (saved.result.runs[0].tokens.input, saved.result.total_cost) == (3000, None)
    own = [(b.result.planner.name, b.result.finish_status) for b in saved.branches.values()]
    assert own == [("api", "stuck"), ("api", None), ("Scripted", "stuck")]
    assert [call.tool for call in saved.transcript[2].calls] == ["pinch", "set_gripper"]
    assert (saved.tools, saved.spec) == ([], None)


def test_a_run_stays_with_its_calls_when_branches_have_swapped_names():
    path = Path("run/result.json")
    result = json.loads(path.read_text())
    heads = result["storage"]["branches"]
    heads["main"], heads["branch-3"] = heads["branch-3"], heads["main"]
    result["storage"]["branch"] = "branch-3"
    path.write_text(json.dumps(result))
    assert [run.branch for run in rp.load("run").result.runs] == ["branch-3", "main"]


def test_a_cut_transcript_is_named():
    path = Path("run/transcript.json")
    text, whole = path.read_text(), rp.load("run").transcript
    last = text.rindex(",\n")
    for cut in (last, last + 1, last + 2, last + 30, len(text) - 5):
        path.write_text(text[:cut])
        with pytest.warns(UserWarning, match=r"transcript\.json is damaged"):
            assert rp.load("run").transcript == whole[:-1]
    path.write_text(text.replace('{"id": 1,', "oops"))
    with pytest.raises(rp.UsageError, match="not valid JSON"):
        _ = rp.load("run").transcript
    assert len(rp.load("run").trace) == 4


def test_a_run_goes_on_with_its_states_edits_and_conversation():
    saved, before = rp.load("run"), files_under(Path("run"))
    with pytest.warns(UserWarning, match="It had tools"):
        reopened = saved.session(3)
    with reopened as s, ScriptedServer([FINISH]) as server:
        assert snapshot(s) == saved.state(saved.trace[2].state).tobytes()
        hand = s.robo.view_env_state().data["hand_xyz"]
        assert hand == pytest.approx([-0.1458, 0, 0.2816], abs=1e-4)
        np.testing.assert_array_equal(s.images["wrist"], saved.trace[2].result.images["wrist"])
        s.rewind(3)
        result = s.run(**server.options("anthropic", "scripted"), policy_mode="tools")
        assert (result.termination_reason, result.planner.resumed_at) == ("finish", 3)
        sent = json.dumps(server.requests[0].messages)
        assert all(words in sent for words in ("Pondering.", "First the fingers.", "Gently."))
        s.checkout("branch-2")
        assert s.sim.model.body("milk_1_main").mass == 2
    copy = rp.load(s.output_dir)
    assert (copy.result.schema_version, len(copy.result.runs)) == (2, 3)
    assert copy.transcript[:14] == saved.transcript
    assert files_under(Path("run")) == before


def test_a_run_is_replayed():
    with rp.Session(**KNOWN) as s:
        result = s.run(replay="run", policy_mode="tools")
    assert result.planner.replayed_turns == 1
    assert "call 1, pinch: error is" in result.planner_error  # It had a user-defined tool.


def reply_sent_back(protocol):
    """The first reply of a saved run, as the request of a fork after its call has it."""
    with rp.load(f"replies/{protocol}").session(1) as s, ScriptedServer([FINISH]) as server:
        s.run(**server.options(protocol, "gpt-5.5"), no_images=True)
    return model_output(server.requests[0])


def test_a_saved_responses_reply_goes_back_with_its_reasoning_and_ids():
    reasoning, message, text, call = reply_sent_back("openai")
    assert (reasoning["encrypted_content"], reasoning["summary"]) == ("Pondering.", [])
    assert [item["id"][:3] for item in (reasoning, message, call)] == ["rs_", "msg", "fc_"]
    assert (message["status"], text["text"]) == ("completed", "First the fingers.")
    assert json.loads(call["arguments"]) == {"gripper": 1, "steps": 2}


def test_a_saved_chat_reply_goes_back_with_its_reasoning():
    message, text, call = reply_sent_back("openai-chat")
    assert (message["reasoning_content"], text) == ("Pondering.", "First the fingers.")
    assert json.loads(call["function"]["arguments"]) == {"gripper": 1, "steps": 2}


def test_a_sweep_opens_whole():
    sweep = rp.load_sweep("sweep")
    columns = ["config", "seed", "robot_model", "outcome", "steps"]
    assert sweep.to_dataframe()[columns].values.tolist() == [
        ["panda", 0, "Panda", "solved", 37],
        ["panda", 1, "Panda", "solved", 35],
        ["short", 0, "Sawyer", "failed", 5],
        ["short", 1, "Sawyer", "failed", 5],
    ]
    assert (sweep.complete, sweep.compare("panda", "short").only_a.iloc[-1]) == (True, 2)
    before = files_under(Path("sweep"))
    assert list(sweep.to_dataframe().tool_errors) == [0] * 4
    assert set(sweep.calls().config) == {"panda", "short"}
    assert sweep.failures()[["failed", "undiagnosed"]].values.tolist() == [[0, 0], [2, 0]]
    assert files_under(Path("sweep")) == before
    assert main(["report", "sweep"]) == 0
    saved = sweep.load("Lift", 0, 1, "panda")
    assert main(["verify", str(saved.output_dir)]) == 0


def test_a_sweep_is_resumed_and_what_it_held_stays_as_it_was():
    def resume(seeds, **changes):
        options = {**LIFT, "planner": "flash", "seeds": seeds, "workers": 1, "quiet": True}
        configs = {"panda": {}, "short": {"robot_model": "sawyer", "max_episode_steps": 5}}
        with warnings.catch_warnings(action="ignore"):  # The packages' versions have moved on.
            return rp.sweep(**options, **changes, config=configs, output_dir="sweep")

    manifest, episodes = Path("sweep/sweep.json").read_bytes(), files_under(Path("sweep/episodes"))
    assert resume("0-1").complete
    assert resume("0-1", toolset="all").complete  # The first release had no such option.
    with pytest.raises(rp.UsageError, match="toolset was 'all', and is now 'skills'"):
        resume("0-1", toolset="skills")
    assert Path("sweep/sweep.json").read_bytes() == manifest
    sweep = resume("0-2")
    assert [r.result.schema_version for r in sweep.records] == [1, 1, 2] * 2
    assert [r.outcome for r in sweep.records] == ["solved"] * 3 + ["failed"] * 3
    assert sweep.summary("config").privileged_plan.tolist() == [3, 3]
    assert episodes.items() <= files_under(Path("sweep/episodes")).items()
    assert (sweep.manifest.schema_version, Path("sweep/sweep.v1.json").read_bytes()) == (
        2,
        manifest,
    )


def test_a_memorys_plan_replays_and_its_notes_are_read():
    with rp.Session(**LIFT, seed=1, memory_dir="memory") as s:
        assert "- [Lift](task-specific/Lift_t0.md)" in s.prompts().system
        note = s.robo.read_text_file("memory/task-specific/Lift_t0.md").data["content"]
        assert note == "Grasp the cube across two faces.\n"
        result = s.run(planner="flash", plan="memory/flash/lift/0.json")
    assert (result.environment_success, result.privileged) == (True, False)


def test_each_branch_of_a_run_is_diagnosed_and_nothing_is_written():
    before, saved = files_under(Path("run")), rp.load("run")
    found = {name: saved.diagnose(name) for name in saved.branches}
    causes = {name: one.cause for name, one in found.items()}
    assert causes == {"main": "incomplete", "branch-2": "no_motion", "branch-3": "no_motion"}
    assert {one.goal[0].text for one in found.values()} == {
        "In(salad_dressing_1, basket_1_contain_region)"
    }
    assert files_under(Path("run")) == before
