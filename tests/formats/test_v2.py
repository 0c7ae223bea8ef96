"""What version 2 of the run directory, the sweep and the memory stores. Plans are at version 1."""

import json
import shutil
import warnings
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.testing import ScriptedServer
from tests.env.plugins import files_under
from tests.helpers import FINISH, STUB, coder, snapshot


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(Path(__file__).with_name("v2"), ".", dirs_exist_ok=True)


def test_a_run_opens_whole():
    saved = rp.load("run")
    result = saved.result
    assert (result.schema_version, result.total_cost) == (2, 0.01)
    assert [(r.model, r.branch, r.first_call, r.last_call, r.cost) for r in result.runs] == [
        ("anthropic:claude-sonnet-4-5", "main", 1, 3, 0.0075),
        ("anthropic:claude-haiku-4-5", "branch-2", 2, 4, 0.0025),
    ]
    branches = saved.branches.values()
    assert {b.name: ([call.tool for call in b.trace], b.result.verdict) for b in branches} == {
        "main": (["pinch", "set_gripper", "finish"], "not solved, finish(stuck)"),
        "branch-2": (
            ["pinch", "python", "set_gripper", "finish"],
            "not solved, finish(failure), intervened, assisted",
        ),
        "heavy": (["sim.write", "sim.step"], "not solved, intervened"),
    }
    assert saved.trace[1].result.text.startswith("closed\n")
    assert (saved.branches["heavy"].steps, saved.actions.shape) == (2, (14, 7))
    replies = [message for message in saved.transcript if message.role == "assistant"]
    assert [call.tool for call in replies[1].calls] == ["finish", "release"]
    systems = [message for message in saved.transcript if message.role == "system"]
    assert [saved.tools[n].name for n in systems[1].tools] == ["python", "finish"]
    images = [path for message in saved.transcript for path in message.images]
    assert sum((saved.output_dir / path).is_file() for path in images) == 8
    assert (saved.spec.action_size, list(saved.spec.cameras)) == (7, ["agentview", "wrist"])


def test_stored_frames_open_without_their_robot_and_a_missing_one_is_named():
    assert rp.load("frames").trace[0].result.images["overhead"].shape == (384, 512, 3)
    Path("frames/frames/000001.npz").unlink()
    with pytest.raises(rp.UsageError, match=r"000001\.npz is damaged"):
        rp.load("frames").trace[0].result.images["overhead"]


@pytest.mark.slow
def test_a_run_goes_on_with_its_states_edits_and_conversation():
    saved = rp.load("run")
    with pytest.warns(UserWarning, match="It had tools"):
        reopened = saved.session(2, branch="main")
    with reopened as s, ScriptedServer([FINISH]) as server:
        assert snapshot(s) == saved.state(saved.branches["main"].trace[1].state).tobytes()
        result = s.run(base_url=server.url, api_key=server.api_key, no_images=True)
        assert (result.planner.model, result.assisted) == ("anthropic:claude-sonnet-4-5", False)
        assert result.total_cost == 0.01375
        assert "Pondering." in json.dumps(server.requests[0].messages)
        s.checkout("heavy")
        assert s.sim.model.body("milk_1_main").mass == 2


@pytest.mark.slow
def test_a_sweep_opens_whole_and_has_nothing_left_to_run():
    before = files_under(Path("sweep/episodes"))
    options = {"robot": "robosuite", "suite": "Lift", "planner": "flash", "seeds": 0}
    configs = {"panda": {}, "short": {"max_episode_steps": 5}}
    with warnings.catch_warnings(action="ignore"):  # The packages' versions may have moved on.
        sweep = rp.sweep(**options, config=configs, output_dir="sweep")
    columns = ["config", "outcome", "steps", "privileged_plan"]
    assert sweep.to_dataframe()[columns].values.tolist() == [
        ["panda", "solved", 37, True],
        ["short", "failed", 5, True],
    ]
    assert files_under(Path("sweep/episodes")) == before


def test_a_memory_opens_whole_and_its_draft_merges():
    memory = rp.Memory("memory")
    assert memory.validate() == []
    assert [(one.verdict, one.text) for one in memory.lessons] == [("solved", "Grasp it low.")]
    (source,) = memory.sources.values()
    assert (source.run, source.seed, source.solved) == ("runs/first/attempt-1", 0, True)
    with rp.Session(**STUB | {"seed": 2}, memory_dir="memory") as s:
        assert s.run(**coder("from memory import deliver\ndeliver()")).environment_success
    assert memory.merge().summary == "Merged 1 attempt, 0 solved: 1 new lesson."
    assert memory.lessons[-1].verdict == "not solved"
