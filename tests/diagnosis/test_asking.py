"""Where a diagnosis can be asked for, and what asking does to a result."""

import dataclasses
import json
import pickle

import pytest

import rpent_nb as rp
from rpent_nb.diagnosis import stored
from rpent_nb.session.diagnosing import store_diagnosis
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.testing import BareStubRobot, StubRobot, ToolCall
from rpent_nb.testing.stub import BareStubEnv
from rpent_nb.widgets._base.background import finish_before_exit
from tests.diagnosis.moves import CARRY, LOOK, OPEN, PICK, SOLVE, play
from tests.env.plugins import files_under, registered, stub_session
from tests.helpers import coder, known_code, planner, play_known, scripted


def test_each_branch_has_its_own_diagnosis_live_and_saved(session):
    play(session, *PICK, OPEN)
    session.fork(at=4, planner=scripted(*SOLVE[4:])).wait()
    saved = rp.load(session.output_dir)
    before = files_under(session.output_dir)
    for source in (session, saved):
        assert (source.diagnose("main").cause, source.diagnose("main").false_claim) == (
            "dropped",
            True,
        )
        assert source.diagnose().cause is None
        with pytest.raises(rp.UsageError, match=r"mian.*main"):
            source.diagnose("mian")
    assert files_under(session.output_dir) == before
    session.close()
    assert session.diagnose("main") == saved.diagnose("main")
    assert pickle.loads(pickle.dumps(saved.diagnose())) == saved.diagnose()


def test_an_episode_with_no_call(session):
    found = session.diagnose()
    assert (found.cause, found.call, found.events) == ("no_motion", None, [])
    assert "no call" in found.summary


def test_a_call_inside_a_cell_is_named(session):
    code = f"{known_code(0, 4)}\nrobo.release()"
    session.run(**coder(code))
    found = session.diagnose()
    assert (found.cause, session.trace[found.call - 1].tool) == ("dropped", "release")


def test_raw_steps_are_followed_while_they_grow(session):
    play_known(session, 0, 4)
    for _ in range(2):
        session.sim.step([0, 0, 0, 0, 0, 0, 1])
        assert session.diagnose().cause == "incomplete"
    for _ in range(12):
        session.sim.step([0, 0, 0, 0, 0, 0, -1])
    assert (session.diagnose().cause, session.diagnose().call) == ("dropped", 5)


def test_a_killed_run_is_diagnosed_up_to_its_last_whole_call(session):
    run = session.start(planner=scripted(*SOLVE), paused=True)
    for _ in PICK:
        run.step()
    with (session.output_dir / "states.bin").open("ab") as states:
        states.write(b"half a state")
    saved = rp.load(session.output_dir)
    assert saved.result.termination_reason is None
    found = saved.diagnose()
    assert (found.cause, found.call, found.false_claim) == ("incomplete", 4, False)


def test_damaged_states_are_refused_by_name(session):
    play(session, *PICK)
    session.close()
    states = session.output_dir / "states.bin"
    states.write_bytes(states.read_bytes()[:2000])
    with pytest.raises(rp.UsageError, match=r"states\.bin"):
        rp.load(session.output_dir).diagnose()


# Marks


def test_asking_after_the_run_marks_nothing(session):
    play(session, *PICK, OPEN)
    session.robo.view_env_state()
    session.close()
    assert rp.load(session.output_dir).result.marks == []


def test_a_fork_before_the_fault_is_only_an_intervention(session):
    found = play(session, *PICK, OPEN)
    result = session.fork(at=found.call - 1, planner=scripted(*SOLVE[4:])).wait()
    assert (result.environment_success, result.privileged, result.intervened) == (True, False, True)


@pytest.mark.parametrize("goes_on", [True, False])
def test_asking_in_mid_run_marks_it_only_if_it_goes_on(session, goes_on):
    run = session.start(planner=scripted(*SOLVE), paused=True)
    run.step()
    session.diagnose()
    assert not session.result.privileged
    run.resume() if goes_on else run.stop()
    assert run.wait().privileged == goes_on
    assert rp.load(session.output_dir).result.privileged == goes_on


def test_a_rewind_does_not_undo_asking_in_mid_episode(session):
    play_known(session, 0, 2)
    session.diagnose()
    session.rewind(0)
    play_known(session, 0, 1)
    assert session.result.privileged
    assert not session.branches["main"].result.privileged
    session.reset()
    play_known(session, 0, 1)
    assert not session.result.privileged


def test_going_on_from_where_a_run_ended_marks_it(session):
    play(session, *CARRY)
    session.robo.view_env_state()
    assert session.run(planner=scripted(*SOLVE[5:])).privileged


@pytest.mark.parametrize("source", [lambda s: s, lambda s: rp.load(s.output_dir)])
def test_a_planner_that_asks_is_privileged(session, source):
    assert session.run(planner=planner(lambda _: source(session).diagnose())).privileged


def test_a_tool_that_asks_is_privileged(session):
    @session.tool(privileged=False)
    def why() -> dict:
        """Say what has gone wrong."""
        return {"cause": session.diagnose().cause}

    assert session.robo.why().data["cause"] == "no_motion"
    assert session.result.privileged


def test_the_panels_own_view_marks_nothing(session):
    play_known(session, 0, 2)
    assert EpisodeView(session).diagnose(session.trace[-1].id).cause == "incomplete"
    play_known(session, 2, 3)
    assert not session.result.privileged


def test_a_panel_that_diagnoses_another_run_does_not_mark_a_running_planner(session):
    with stub_session() as other:
        play(other, *PICK)
    view = EpisodeView(rp.load(other.output_dir))
    run = session.start(planner=scripted(*SOLVE), paused=True)
    run.step()
    assert finish_before_exit(lambda: view.diagnose(view.tree.head)).cause == "incomplete"
    run.resume()
    assert not run.wait().privileged


# Robots that give less


class NoVerdictEnv(BareStubEnv):
    def step(self, action):
        return dataclasses.replace(super().step(action), solved=None)


def test_a_robot_with_no_ground_truth_is_not_guessed_at_or_connected_to(monkeypatch):
    with registered(bare=BareStubRobot), stub_session("bare") as session:
        assert play(session, LOOK).cause == "no_motion"
        found = play(session, *PICK, OPEN)
        assert (found.cause, found.call, found.goal, found.events) == ("unknown", None, [], [])
        assert (found.false_claim, found.goal_fraction) == (True, None)
        assert "no ground truth" in found.summary
        session.close()
        monkeypatch.setattr(BareStubRobot, "load", lambda *_: pytest.fail("It connected."))
        assert session.diagnose() == rp.load(session.output_dir).diagnose() == found


def test_a_robot_with_no_verdict_makes_no_false_claim():
    robot = type("NoVerdict", (BareStubRobot,), {"env_class": NoVerdictEnv})
    with registered(no_verdict=robot), stub_session("no_verdict") as session:
        found = play(session, *SOLVE)
    assert (found.cause, found.false_claim) == ("unknown", False)
    assert "can't tell" in found.summary


# What a sweep's worker stores


def test_a_stored_diagnosis_reads_back_whatever_a_model_wrote(session):
    found = play(session, ToolCall("<b>\ud800\n\x1b" + "x" * 5000, {}))
    store_diagnosis(session._episode)
    assert stored.read(session.output_dir) == found
    assert found.summary.isprintable()
    assert len(found.summary) < 300
    assert stored.picture(session.output_dir).startswith(b"\xff\xd8")


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"cause": "gremlins", "summary": ""})])
def test_a_damaged_stored_diagnosis_reads_as_none(tmp_path, content):
    (tmp_path / stored.DIAGNOSIS).write_text(content)
    (tmp_path / stored.PICTURE).write_text(content)
    assert (stored.read(tmp_path), stored.picture(tmp_path)) == (None, None)


def test_an_inspector_that_breaks_costs_no_episode(session, monkeypatch):
    session.run(planner=scripted(*PICK))
    monkeypatch.setattr(StubRobot, "inspector", lambda *_: 1 / 0)
    store_diagnosis(session._episode)
    assert stored.read(session.output_dir) is None
    assert "no diagnosis: ZeroDivisionError" in (session.output_dir / "run.log").read_text()


def test_a_diagnosis_displays_with_a_models_text_escaped(session):
    page = play(session, ToolCall("<img src=x>", {}))._repr_html_()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page
    assert "never held" in page
