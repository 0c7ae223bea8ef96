import dataclasses
import random

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.episode import scratch_files
from rpent_nb.record.writer import RunWriter
from tests.helpers import KNOWN_CALLS, STUB, all_bytes, play_known, snapshot


def test_what_is_undone_is_kept_named_compared_and_saved(solved):
    end = snapshot(solved)
    solved.name_branch(" the good one ")
    for n in (6, 5, 3):  # Only the last of these is worked on, so only it is kept.
        solved.rewind(n)
    solved.robo.release()
    assert list(solved.branches) == ["the good one", "branch-2"]
    solved.name_branch("dropped", "branch-2")

    for branches in (solved.branches, rp.load(solved.output_dir).branches):
        frame = branches.to_dataframe()
        assert frame[["current", "calls", "success"]].to_numpy().tolist() == [
            [False, 7, True],
            [True, 4, False],
        ]
        both = branches.compare("the good one")
        assert (both.shared, both.other.name, len(both.pairs)) == (3, "dropped", 4)
        assert both.to_dataframe()["dropped", "call"].tolist() == ["release()", "", "", ""]
        assert "release()" in repr(both)
        assert ("other" in branches, branches.get("other")) == (False, None)
    shown = solved.branches["the good one"].images["wrist"]

    solved.checkout("the good one")
    assert (snapshot(solved), solved.success, len(solved.trace)) == (end, True, 7)
    assert np.array_equal(shown, solved.sim.render("wrist"))
    solved.robo.view_env_state()
    assert [len(branch.trace) for branch in solved.branches.values()] == [8, 4]


def test_bad_names(session):
    session.robo.release()
    session.rewind(0)
    for name, message in (("main", "taken"), ("", "1-80"), ("a\nb", "one line"), (3, "not 3")):
        with pytest.raises(rp.UsageError, match=message):
            session.name_branch(name)
    for use in (session.checkout, session.branches.compare, lambda b: session.name_branch("x", b)):
        with pytest.raises(rp.UsageError, match=r"^No branch 'mian'.*main, branch-2"):
            use("mian")


def test_raw_steps_after_a_rewind_take_a_new_place(session):
    session.sim.step([0, 0, 1, 0, 0, 0, 0])
    session.rewind(0)
    session.checkout("main")
    session.sim.step([0, 0, 1, 0, 0, 0, 0])
    assert [call.result.data["steps"] for call in session.trace] == [1, 1]


def test_scratch_files_follow_the_branch(session):
    def notes():
        found = (session.output_dir / "scratch").rglob("*.md")
        return {path.name: path.read_text() for path in found}

    for name, text in (("a", "early"), ("a", "late"), ("deep/b", "late"), ("c", "late")):
        session.robo.write_text_file(f"scratch/{name}.md", text)
    (session.output_dir / "scratch/c.md").write_text("edited outside")
    session.rewind(1)
    assert notes() == {"a.md": "early", "c.md": "edited outside"}
    session.checkout("main")
    assert notes() == {"a.md": "late", "b.md": "late", "c.md": "edited outside"}

    stray = dataclasses.replace(session.trace[0], arguments={"path": "scratch/../x", "content": ""})
    assert scratch_files.written(session.output_dir, [stray]) == {}


def test_a_kill_at_any_write_of_a_checkout_leaves_a_run_that_opens(session, monkeypatch):
    play_known(session, last=2)
    session.rewind(1)
    session.robo.set_gripper(1, steps=50)
    seen = []

    def check():
        saved = rp.load(session.output_dir)
        seen.append(np.array_equal(saved.actions[10:], saved.stepped_actions()))

    add = RunWriter.add
    monkeypatch.setattr(RunWriter, "add", lambda self, write: (add(self, write), add(self, check)))
    session.checkout("main")
    session.checkout("branch-2")
    assert seen == [True] * 6


def test_a_preview_is_what_the_call_gives_and_changes_nothing(session):
    play_known(session, last=3)  # It holds the bottle now.
    lift = KNOWN_CALLS[3]
    before = snapshot(session), all_bytes(session.output_dir)
    start = session.trace[-1].result.data["hand_xyz"]
    preview = session.preview(lift.name, **lift.arguments)
    assert session.preview("write_text_file", path="scratch/a", content="b").data["bytes"] == 1
    with pytest.raises(rp.ToolError, match="outside the workspace"):
        session.preview("move_to", xyz=[9, 9, 9])
    assert (snapshot(session), all_bytes(session.output_dir)) == before

    result = session.call(lift.name, **lift.arguments)
    assert preview.data == result.data
    assert np.array_equal(preview.images["wrist"], session.sim.render("wrist"))
    assert preview.hand_path.shape == (result.data["steps"] + 1, 3)
    assert np.allclose(preview.hand_path[[0, -1]], [start, result.data["hand_xyz"]], atol=1e-4)
    assert session.preview("view_env_state").hand_path.shape == (1, 3)


def test_a_preview_solves_nothing(session):
    play_known(session, last=6)
    assert session.preview(KNOWN_CALLS[6].name, **KNOWN_CALLS[6].arguments).data["success"]
    assert (session.success, session.result.environment_success) == (False, False)


def test_a_preview_of_ground_truth_is_privileged():
    with rp.Session(**STUB, perception="sim") as session:
        session.preview("list_objects")
        result = session.result
        assert (result.privileged, result.intervened, len(session.trace)) == (True, False, 0)


def random_call(rng):
    xyz = [round(rng.uniform(*ends), 3) for ends in ((-0.25, 0), (-0.15, 0.2), (0.12, 0.35))]
    return rng.choice(
        [
            ("move_to", {"xyz": xyz, "max_steps": rng.randint(1, 12)}),
            ("set_gripper", {"gripper": rng.choice([-1, 1, 1]), "steps": rng.randint(1, 8)}),
            ("rotate_wrist", {"delta_yaw": round(rng.uniform(-0.3, 0.3), 2)}),
            ("view_env_state", {}),
            ("move_to", {"xyz": [9, 9, 9]}),
            ("sim.step", [rng.uniform(-1, 1) for _ in range(7)]),
        ]
    )


def make(session, tool, arguments):
    if tool == "sim.step":
        session.sim.step(arguments)
        session.rewind(-1)
    elif arguments.get("xyz") == [9, 9, 9]:
        with pytest.raises(rp.ToolError):
            session.call(tool, **arguments)
    else:
        session.call(tool, **arguments)


@pytest.mark.parametrize("seed", range(4))
def test_any_wandering_equals_a_fresh_replay_of_the_surviving_branch(session, seed):
    rng, line, lines, states = random.Random(seed), [], {}, {(): snapshot(session)}

    def play(call):
        make(session, *call)
        line.append(call)

    for known in KNOWN_CALLS[:4]:  # So that it begins in mid-grasp.
        play((known.name, known.arguments))
    for _ in range(50):
        lines[session.branches.current.name] = list(line)
        deed = rng.choice(["call"] * 4 + ["preview", "preview", "rewind", "checkout"])
        if deed == "call":
            play(random_call(rng))
        elif deed == "preview":
            session.preview("move_to", xyz=[0, rng.random() / 4, 0.2], gripper=-1, max_steps=6)
        elif deed == "rewind":
            n = rng.randint(min(3, len(line)), len(line))
            session.rewind(n)
            del line[n:]
        else:
            name = rng.choice(list(session.branches))
            session.checkout(name)
            line[:] = lines[name]
        assert len(session.trace) == len(line)
        assert states.setdefault(tuple(map(str, line)), snapshot(session)) == snapshot(session)

    wandered, end, results = session.result, snapshot(session), session.trace
    session.reset()
    for call in line:
        make(session, *call)
    assert snapshot(session) == end
    assert [c.result.data for c in session.trace] == [c.result.data for c in results]
    assert (session.result.steps, wandered.replayable) == (wandered.steps, True)
    actions = [(one.output_dir / "actions.npy").read_bytes() for one in (wandered, session)]
    assert actions[0] == actions[1]
    assert main(["verify", str(wandered.output_dir)]) == 0
