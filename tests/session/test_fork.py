import json
import shutil

import pytest

import rpent_nb as rp
from rpent_nb.session import option_inheritance
from rpent_nb.testing import Reply, ScriptedServer, known_episode
from tests.episode.stub_helpers import move_stub_object, slow_down
from tests.helpers import (
    SLOW,
    all_bytes,
    grip,
    read_json,
    scripted,
    snapshot,
    wait_until,
    write,
)


class Counter(rp.Planner):
    """Makes as many calls as it takes to have made `total`."""

    def __init__(self, total=3):
        self.total, self.histories, self.messages = total, [], []

    async def run(self, *, prompt_bundle, toolkit, output_dir):
        self.histories.append(prompt_bundle.history)
        self.messages.append(toolkit.inbox())
        for n in range(sum(m.role == "tool" for m in prompt_bundle.history), self.total):
            toolkit.report_turn(f"Number {n + 1}.")
            toolkit.dispatch("set_gripper", gripper=1, steps=n + 1)


def texts(history):
    return [message.text for message in history if message.role == "assistant"]


def test_a_fork_counts_on_its_own_runs_branch(session):
    mine = Counter()
    run = session.start(planner=mine)
    assert not run.wait(60).intervened
    end = snapshot(session)
    other = run.fork(at=1, say="Gently.", paused=True)
    other.edit(steps=9)
    other.step()
    assert (len(session.trace), session.result.steps) == (2, 10)
    with pytest.raises(rp.UsageError, match="in progress"):
        run.fork(at=2)
    other.stop()

    assert run.fork(at=2).wait(60).intervened
    assert snapshot(session) == end
    other.fork(at=2).wait(60)
    run.fork(at=0).wait(60)
    assert [branch.steps for branch in session.branches.values()] == [6, 10, 6, 13, 6]
    assert mine.messages == [[], ["Gently."], [], [], []]
    first, hinted, plain, of_the_fork, anew = mine.histories
    assert (first, anew) == ((), ())
    assert [message.role for message in hinted] == ["user", "assistant", "tool"]
    assert texts(plain) == texts(of_the_fork) == ["Number 1.", "Number 2."]
    assert ["Gently." in str(one) for one in (plain, of_the_fork)] == [False, True]
    assert of_the_fork[-1].arguments["steps"] == 2
    assert "edited" in of_the_fork[-1].text


def test_going_on_from_the_end_is_no_intervention(session):
    run = session.start(planner=Counter(1))
    run.wait(60)
    result = run.fork(planner=Counter(2)).wait(60)
    assert (result.intervened, result.planner.resumed_at, result.steps) == (False, 1, 3)
    assert list(session.branches) == ["main", "branch-2"]


def test_a_second_run_and_its_forks_know_nothing_of_the_first(session):
    session.run(planner=Counter(2))
    mine = Counter(1)
    run = session.start(planner=mine)
    run.wait(60)
    run.fork(at=2).wait(60)
    run.fork(at=3).wait(60)
    session.run(planner=mine, resume=True)
    assert [len(history) for history in mine.histories] == [0, 0, 3, 3]


def test_a_fork_is_told_what_a_person_did_since(session):
    mine = Counter(1)
    run = session.start(planner=mine)
    run.wait(60)
    session.robo.release()
    move_stub_object(session, "milk_1", dx=0.1)
    run.fork().wait(60)
    notice = mine.histories[1][-1]
    assert "with release(). A person changed the scene." in notice.text
    assert (notice.role, notice.state) == ("user", session.trace[-1].state)
    session.reset()
    with pytest.raises(rp.UsageError, match="has been reset"):
        run.fork()


def test_a_fork_halts_a_moving_call(session, monkeypatch):
    slow_down(session, monkeypatch)
    run = session.start(planner=scripted(grip(1), SLOW))
    wait_until(lambda: session._episode.states.steps > 3)
    assert run.fork(at=1, planner=Counter(2)).wait(60).steps == 3
    assert session.branches["main"].trace[1].result.data["stopped_by"] == "interrupted"


OLD = {"model": "anthropic:a", "api_key": "secret", "max_turns": 5, "no_images": True}


@pytest.mark.parametrize(
    ("changes", "dropped"),
    [
        ({"model": "anthropic:b"}, set()),
        ({"model": "openai:b"}, {"api_key"}),
        ({"api_key_env": "OTHER"}, {"api_key"}),
        ({"planner": "codex"}, {"api_key", "model"}),
        ({"planner": "flash"}, {"api_key", "model", "max_turns"}),
    ],
)
def test_a_key_stays_with_its_provider(changes, dropped):
    kept = {name: value for name, value in OLD.items() if name not in dropped}
    assert option_inheritance.for_fork(OLD, changes) == kept | changes


def test_a_reopened_run_goes_on_in_a_sibling_and_changes_nothing(session, tmp_path):
    script = [Reply(f"Step {n}.", reply.calls) for n, reply in enumerate(known_episode(), 1)]
    with ScriptedServer([*script, *script[4:]]) as server:
        session.run(**server.options(), image_size=32, max_turns=20)
        end = snapshot(session)
        write(session.output_dir / "scratch/notes.md", "Kept.")
        (session.output_dir / "scratch/link").symlink_to(write(tmp_path / "private", "Private."))
        folder = shutil.copytree(session.output_dir, tmp_path / "a", symlinks=True)
        before, saved = all_bytes(folder), rp.load(folder)
        for arguments, message in (
            ({"step": 9}, "No step 9: choose from 0-8"),
            ({"branch": "other"}, "No branch 'other'"),
            ({"seed": 1}, "keeps its seed"),
        ):
            with pytest.raises(rp.UsageError, match=message):
                saved.session(**arguments)

        with saved.session(step=4) as again:  # In mid-grasp.
            assert (again.output_dir, len(again.trace)) == (tmp_path / "a-2", 4)
            assert (again.success, again.options.image_size) == (False, 32)
            with pytest.raises(rp.UsageError, match=r"It had base_url='http://127\.0\.0\.1"):
                again.run(api_key=server.api_key)
            result = again.run(base_url=server.url, api_key=server.api_key)
            assert snapshot(again) == end
    assert server.requests[8].messages == server.requests[4].messages
    assert (result.environment_success, result.intervened) == (True, True)
    assert (result.planner.model, result.options["max_turns"]) == ("anthropic:scripted", 20)
    assert (result.planner.turns, result.planner.resumed_at, result.reopened_from) == (4, 4, "a")
    assert all_bytes(folder) == before
    copy = rp.load(result.output_dir)
    assert [len(branch.trace) for branch in copy.branches.values()] == [8, 8]
    assert (copy.actions == saved.actions).all()
    assert [path.name for path in (result.output_dir / "scratch").iterdir()] == ["notes.md"]


def test_a_run_directory_chooses_no_code_and_no_files(session, tmp_path):
    session.run(planner=scripted())
    result = read_json(session.output_dir / "result.json")
    result["planner"]["name"] = "theirs.py:Planner"
    result["options"] |= {"memory_dir": str(tmp_path), "image_size": 64}
    write("theirs/result.json", json.dumps(result))
    saved = rp.load("theirs").result
    with pytest.warns(UserWarning, match="It had memory_dir="):
        keywords = option_inheritance.for_session(saved, {})
    assert ("memory_dir" in keywords, keywords["image_size"]) == (False, 64)
    with pytest.raises(rp.UsageError, match=r"Give planner='theirs\.py:Planner'"):
        option_inheritance.for_run(saved, keywords)
