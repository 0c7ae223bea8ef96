"""Each cause, its call and its sentence, on the stub robot and on LIBERO."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.testing import ToolCall, TwoArmStubRobot
from tests.diagnosis.moves import (
    APPROACH,
    CARRY,
    CLOSE,
    DRESSING,
    LOOK,
    OPEN,
    PICK,
    SOLVE,
    move,
    pick_at,
    play,
)
from tests.env.plugins import registered, stub_session
from tests.helpers import scripted

MISS = pick_at(-0.2, -0.08, 0.19)
PICK_KETCHUP = pick_at(-0.118, -0.239, 0.1)
SET_DOWN_SHORT = [move(-0.05, -0.05, 0.3), move(-0.05, -0.05, 0.105), OPEN]

FAILURES = {
    "only looks": ([LOOK], "no_motion", 2, "Call 2 finished before any motion."),
    "an unknown tool": ([ToolCall("fly", {})], "no_motion", 1, "call 1 failed"),
    "another object": (
        [*PICK_KETCHUP, *SOLVE[4:]],
        "wrong_object",
        3,
        f"Call 3 picked up ketchup_1, but the goal is about {DRESSING}.",
    ),
    "short of the basket": ([*PICK, *SET_DOWN_SHORT], "wrong_place", 7, "on the table"),
    "above the object": ([*MISS, *SOLVE[4:]], "missed_grasp", 3, "on nothing"),
    "missed twice": ([*MISS, *MISS], "missed_grasp", 3, "on nothing"),
    "opens in the air": ([*PICK, OPEN, *SOLVE[4:]], "dropped", 5, f"let {DRESSING} fall"),
    "into the table": ([move(-0.05, -0.05, -0.1)], "blocked", 1, "the arm against the table"),
    "out of reach": ([move(0.7, 0, 0.4)], "blocked", 1, "reach"),
    "a stray grasp before a stall": (
        [*pick_at(-0.118, -0.239, 0.19), move(-0.05, -0.05, 0.3), move(-0.05, -0.05, -0.1)],
        "missed_grasp",
        3,
        "on nothing",
    ),
    "a grasp at the end of its reach": ([move(0.7, 0, 0.4), CLOSE], "missed_grasp", 2, "nothing"),
    "pressed onto the table and let go": (
        [*PICK, move(-0.05, -0.05, 0.3), move(-0.05, -0.05, 0.08), OPEN],
        "wrong_place",
        7,
        "on the table",
    ),
    "pressing on for several calls": ([move(-0.05, -0.05, -0.1)] * 3, "blocked", 1, "the table"),
    "never grasps": (APPROACH, "incomplete", 3, f"{DRESSING} never picked up"),
    "never lets go": (CARRY, "incomplete", 6, "still in the gripper"),
    "a miss that is put right": ([*MISS, *PICK, OPEN], "dropped", 9, "fall"),
    "a wrong object that is put right": (
        [*PICK_KETCHUP, move(-0.118, -0.239, 0.105), OPEN, move(-0.118, -0.239, 0.3), *CARRY],
        "incomplete",
        13,
        "still in the gripper",
    ),
}


@pytest.mark.parametrize("_robot", ["stub", pytest.param("libero", marks=pytest.mark.on_libero)])
@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_gets_its_cause_and_its_call(session, name, _robot):
    calls, cause, call, words = FAILURES[name]
    found = play(session, *calls)
    assert (found.cause, found.call) == (cause, call), found
    assert words in found.summary
    assert found.false_claim
    assert [(clause.holds, clause.first_held) for clause in found.goal] == [(False, None)]
    assert found.goal_fraction == 0
    assert found.state <= session.trace[-1].state


@pytest.mark.parametrize("_robot", ["stub", pytest.param("libero", marks=pytest.mark.on_libero)])
def test_a_solved_episode_has_events_and_no_cause(session, _robot):
    found = play(session, *MISS, *SOLVE)
    assert (found.cause, found.call, found.false_claim) == (None, None, False)
    (clause,) = found.goal
    solved_at = session.result.steps_to_success
    assert (clause.holds_at(solved_at - 1), clause.holds_at(solved_at)) == (False, True)
    assert session.trace[clause.first_held - 2].steps < solved_at
    assert solved_at <= session.trace[clause.first_held - 1].steps
    events = [(event.call, event.kind) for event in found.events if event.object == DRESSING]
    assert events[:2] == [(3, "missed_grasp"), (7, "grasp")]
    assert events[2][0] == 11
    for event in found.events:
        assert (
            session.trace[event.call - 2].steps < event.step <= session.trace[event.call - 1].steps
        )


def test_a_goal_that_is_undone_afterwards_still_counts(solved):
    for one in pick_at(0.005, 0.258, 0.1):
        solved.call(one.name, **one.arguments)
    found = solved.diagnose()
    assert (found.cause, found.goal_fraction) == (None, 1)
    assert (found.goal[0].holds, found.goal[0].first_held) == (False, 7)


def test_an_honest_failure_is_no_false_claim(session):
    assert not play(session, *CARRY, status="failure").false_claim


def test_the_failed_call_that_a_run_gave_up_after_is_named(session):
    found = play(session, *PICK, ToolCall("move_to", {"xyz": "up"}), LOOK)
    assert (found.cause, found.call) == ("incomplete", 5)
    assert found.summary.startswith("Call 5 failed (")


def test_running_out_of_steps_is_named(session):
    session.run(planner=scripted(*SOLVE), max_episode_steps=70)
    found = session.diagnose()
    assert (found.cause, found.call) == ("incomplete", len(session.trace))
    assert "no steps left" in found.summary


def test_a_disabled_tool_is_named(session):
    found = play(session, *APPROACH, disabled_tools=["move_to"])
    assert (found.cause, found.call) == ("no_motion", 1)
    assert "move_to" in found.summary


def test_a_lift_that_is_too_low_is_incomplete():
    with rp.Session(robot="stub", suite="stub_lift") as session:
        found = play(session, *APPROACH, CLOSE, move(-0.2, -0.08, 0.125))
    assert (found.cause, found.goal[0].text) == ("incomplete", f"Up({DRESSING})")
    assert "not lifted high enough" in found.summary


def test_either_of_two_arms_can_be_at_fault():
    calls = [ToolCall(one.name, {**one.arguments, "arm": "right"}) for one in [*PICK, OPEN]]
    with registered(two=TwoArmStubRobot), stub_session("two") as session:
        found = play(session, *calls)
    assert (found.cause, found.call) == ("dropped", 5)


@pytest.mark.parametrize("seed", range(8))
def test_any_random_episode_gets_a_consistent_diagnosis(session, seed):
    random = np.random.default_rng(seed)
    choices = [*SOLVE, *PICK_KETCHUP, *SET_DOWN_SHORT, move(0, 0, -0.1), ToolCall("fly", {})]
    calls = [*SOLVE[: random.integers(8)], *(choices[i] for i in random.integers(0, 16, 8))]
    found = play(session, *calls)
    assert (found.cause is None) == session.success
    assert found.call is None or 1 <= found.call <= len(session.trace)
    assert [event.step for event in found.events] == sorted(event.step for event in found.events)
    assert rp.load(session.output_dir).diagnose() == found


@pytest.mark.on_libero
def test_what_is_hit_and_knocked_over_is_listed(session):
    found = play(session, move(-0.118, -0.12, 0.12), move(-0.118, -0.35, 0.12, step_clip=0.05))
    ketchup = [(event.kind, event.call) for event in found.events if event.object == "ketchup_1"]
    assert ketchup == [("collision", 2), ("knocked_over", 2)]


@pytest.mark.on_libero
def test_an_object_that_slips_is_dropped_and_the_models_edits_are_kept(session):
    for one in PICK:
        session.call(one.name, **one.arguments)
    session.sim.model.geom_friction[:] *= 1e-3
    slippery = session.sim.model.geom_friction.copy()
    session.robo.move_to([-0.1, -0.08, 0.3])
    found = session.diagnose()
    assert (found.cause, found.call) == ("dropped", 6)
    assert "from the closed fingers" in found.summary
    assert found.events[1].step == found.events[1].position - 1  # The write is no step.
    assert np.array_equal(session.sim.model.geom_friction, slippery)


@pytest.mark.on_libero
def test_a_diagnosis_leaves_the_physics_as_it_was(session):
    def last_state(diagnosing):
        session.reset()
        for one in SOLVE:
            session.call(one.name, **one.arguments)
            if diagnosing:
                session.diagnose()
        return rp.load(session.output_dir).state(session.trace[-1].state)

    assert np.array_equal(last_state(diagnosing=True), last_state(diagnosing=False))
