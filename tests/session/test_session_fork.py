"""`Session.fork` and `Session.rewind` on any branch. test_fork.py has `Run.fork`."""

import pytest

import rpent_nb as rp
from rpent_nb.session.run_keywords import DEFAULT
from rpent_nb.testing import BareStubRobot
from tests.env.plugins import registered, stub_session
from tests.helpers import all_bytes, grip, scripted, snapshot
from tests.session.test_fork import Counter, texts


def steps_by_branch(session):
    """Return the steps of each call, which tell the calls apart, for each branch."""
    return {
        name: [call.arguments["steps"] for call in branch.trace]
        for name, branch in session.branches.items()
    }


def add_side_branch(session):
    """Leave `main` after its first call, and make one other call."""
    session.rewind(1)
    session.robo.set_gripper(-1, 9)
    session.name_branch("side")


@pytest.fixture
def states(session):
    """The states along `main`, where a person has made three calls. `side` is current."""
    states = [snapshot(session)]
    for steps in (1, 2, 3):
        session.robo.set_gripper(1, steps)
        states.append(snapshot(session))
    add_side_branch(session)
    return states


PLACES = pytest.mark.parametrize(
    ("at", "branch", "kept", "continued"),
    [
        (-1, None, [1, 9], "side"),
        (2, None, [1, 9], "side"),
        (-1, "side", [1, 9], "side"),
        (1, None, [1], None),
        (1, "side", [1], None),
        (-1, "main", [1, 2, 3], "main"),
        (3, "main", [1, 2, 3], "main"),
        (2, "main", [1, 2], None),
        (0, "main", [], None),
    ],
)


def check_that_it_went_on_with_5_steps(session, kept, continued):
    """The branch `continued` is extended, or else a new one begins. No call is lost."""
    current = session.branches.current.name
    assert current == continued if continued else current not in ("main", "side")
    assert steps_by_branch(session) == {"main": [1, 2, 3], "side": [1, 9], current: [*kept, 5]}


@PLACES
def test_a_rewind_counts_on_the_named_branch(session, states, at, branch, kept, continued):
    expected = snapshot(session) if continued == "side" else states[len(kept)]
    session.rewind(at, branch=branch)
    assert snapshot(session) == expected
    session.robo.set_gripper(1, 5)
    check_that_it_went_on_with_5_steps(session, kept, continued)


@PLACES
def test_a_fork_needs_no_earlier_run(session, states, at, branch, kept, continued):
    expected = snapshot(session) if continued == "side" else states[len(kept)]
    run = session.fork(at, branch=branch, planner=scripted(grip(5)), paused=True)
    assert (run.next(60).n, session.latest_run) == (len(kept) + 1, run)
    assert snapshot(session) == expected
    run.step()
    run.stop()
    check_that_it_went_on_with_5_steps(session, kept, None)


@pytest.mark.parametrize(("at", "turns"), [(0, 0), (2, 2), (-1, 3)])
@pytest.mark.parametrize("branch", [None, "main"], ids=["current", "other"])
def test_a_fork_goes_on_with_the_last_runs_planner_and_conversation(session, at, turns, branch):
    planner = Counter()
    session.run(planner=planner, max_turns=7)
    if branch:
        add_side_branch(session)
    planner.total = 4
    result = session.fork(at, branch=branch, say="Gently.").wait(60)
    assert texts(planner.histories[1]) == ["Number 1.", "Number 2.", "Number 3."][:turns]
    assert "steps=9" not in str(planner.histories[1])
    assert (planner.messages[1], result.options["max_turns"]) == (["Gently."], 7)
    branches = steps_by_branch(session)
    assert branches[session.branches.current.name] == [1, 2, 3, 4]
    assert branches["main"] == [1, 2, 3]


def test_a_fork_stops_the_run_in_progress(session):
    old = session.start(planner=scripted(grip(1), grip(2)), paused=True, max_turns=7)
    old.step()
    old.next(60)
    new = session.fork(planner=scripted(grip(5)), break_on="finish", max_turns=DEFAULT)
    assert (new.next(60).tool, old.done, session.latest_run) == ("finish", True, new)
    assert steps_by_branch(session) == {"main": [1], "branch-2": [1, 5]}
    assert new.stop().options["max_turns"] == session.options.max_turns != 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": 3}, "No step 3: choose from 0-2"),
        ({"at": 4, "branch": "main"}, "No step 4: choose from 0-3"),
        ({"branch": "mian"}, "No branch 'mian'"),
        ({"branch": ""}, "No branch ''"),
        ({"at": 0, "planner": "nobody"}, "No planner"),
        ({"at": 0, "max_turn": 3}, "Did you mean max_turns"),
        ({"at": 0, "seed": 1}, "can't change seed"),
        ({"at": 0, "say": " "}, "some text"),
        ({"at": 0, "break_on": "relase"}, "Did you mean release"),
    ],
)
@pytest.mark.usefixtures("states")
def test_a_refused_fork_stops_nothing_and_changes_nothing(session, arguments, message):
    def everything():
        files = all_bytes(session.result.output_dir)
        return files, snapshot(session), dict(session.last_run_options), run.pending

    run = session.start(planner=scripted(grip(5)), paused=True)
    run.next(60)
    before = everything()
    with pytest.raises(rp.UsageError, match=message):
        session.fork(**arguments)
    assert (everything(), session.latest_run, run.done) == (before, run, False)
    run.step()
    check_that_it_went_on_with_5_steps(session, [1, 9], "side")


@pytest.mark.usefixtures("states")
def test_a_refused_rewind_changes_nothing(session):
    before = snapshot(session), all_bytes(session.result.output_dir)
    for n, branch, message in ((4, "main", "choose from 0-3"), (0, "mian", "No branch 'mian'")):
        with pytest.raises(rp.UsageError, match=message):
            session.rewind(n, branch=branch)
    assert (snapshot(session), all_bytes(session.result.output_dir)) == before


def test_a_robot_that_cannot_go_back_keeps_its_run_and_forks_only_from_the_present():
    with registered(bare=BareStubRobot), stub_session("bare") as session:
        run = session.start(planner=scripted(grip(1), grip(2)), paused=True)
        run.step()
        held = run.next(60)
        with pytest.raises(rp.UsageError, match="fork from there"):
            session.fork(0)
        assert (run.done, run.pending) == (False, held)
        session.fork(planner=Counter(0)).wait(60)
        assert (run.done, steps_by_branch(session)) == (True, {"main": [1], "branch-2": [1]})
