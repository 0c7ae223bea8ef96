"""Goals of several clauses, drawers and knobs, robosuite, and a MuJoCo robot with no clauses."""

import numpy as np
import pytest

import rpent_nb as rp
from benchmarks import diagnosis as benchmark
from benchmarks.fault_injection import VARIANTS
from rpent_nb.robots.arm_robot import ArmRobot
from rpent_nb.robots.libero import Libero
from tests.diagnosis.moves import OPEN, PICK, play

pytestmark = pytest.mark.slow


def test_a_knob_is_followed(table):
    table.run(planner="oracle")
    found = table.diagnose()
    (clause,) = found.goal
    assert (found.cause, clause.text, clause.first_held) == (None, "Turnon(flat_stove_1_button)", 1)
    assert (found.events[0].kind, found.events[0].object) == ("grasp", "flat_stove_1_button")
    assert "collision" not in [event.kind for event in found.events]


def test_a_knob_that_is_turned_halfway_is_incomplete(table):
    table.sim.data.joint("flat_stove_1_button").qpos[:] = 0.35
    table.robo.move_to([-0.2, 0, 1.25])
    found = table.diagnose()
    assert (found.cause, found.call) == ("incomplete", 1)
    assert "17% of its travel" in found.summary


def test_opening_a_drawer_for_a_knob_is_the_wrong_object(table):
    table.sim.data.joint("wooden_cabinet_1_top_level").qpos[:] = -0.1
    found = table.diagnose()
    assert (found.cause, found.call) == ("wrong_object", 1)
    assert "moved wooden_cabinet_1_cabinet_top, but the goal is about flat_stove" in found.summary


def test_each_clause_is_followed_and_a_jam_is_named():
    with rp.Session(suite="libero_10_swap", task=3, seed=0) as session:
        session.run(planner="oracle")
        found = session.diagnose()
    assert [(clause.text.partition("(")[0], clause.first_held) for clause in found.goal] == [
        ("Close", None),
        ("In", 2),
    ]
    assert (found.cause, found.call, found.goal_fraction) == ("blocked", 3, 0.5)
    assert "akita_black_bowl_1 in the way" in found.summary


def test_two_bowls_that_are_squeezed_together_are_held():
    with rp.Session(suite="libero_90", task=16, seed=14) as session:
        session.run(planner="oracle")
        found = session.diagnose()
    assert (found.cause, found.call) == ("incomplete", 2)
    assert "akita_black_bowl_1 still in the gripper" in found.summary


def test_robosuite_on_another_arm():
    with rp.Session(robot="robosuite", suite="Stack", robot_model="UR5e") as session:
        session.run(planner="oracle")
        solved = session.diagnose()
        session.rewind(1)
        session.robo.release()
        found = session.diagnose()
    assert (solved.cause, solved.goal[0].text) == (None, "On(red_cube, green_cube), let go")
    assert [event.kind for event in solved.events] == ["grasp", "release"]
    assert (found.cause, found.call) == ("dropped", 2)


@pytest.mark.on_libero
def test_a_robot_that_names_no_clauses_gets_events_and_no_guess(session, monkeypatch):
    monkeypatch.setattr(Libero, "goal_clauses", ArmRobot.goal_clauses)
    found = play(session, *PICK, OPEN)
    assert (found.cause, found.call, len(found.goal)) == ("unknown", None, 1)
    assert [event.kind for event in found.events][:2] == ["grasp", "drop"]


@pytest.mark.on_libero
def test_the_benchmark_injects_each_cause_and_scores_it(session):
    session.run(planner="oracle")
    labels = list(benchmark.inject_faults(session, np.random.default_rng(0)))
    rows = []
    for label in (label for label in labels if label["branch"]):
        found, solved = session.diagnose(label["branch"]), session.branches[label["branch"]].success
        rows.append(
            label
            | {"found_cause": found.cause, "found_call": found.call, "summary": found.summary}
            | {"solved": solved, "suite": "known", "episode": "known"}
        )
    assert {row["cause"] for row in rows} == {variant.cause for variant in VARIANTS.values()}
    assert "The cause is right in 7 (100.0%" in benchmark.report(rows), benchmark.report(rows)
    rows[0] |= {"found_cause": "unknown", "found_call": None, "summary": "No idea."}
    assert "The call is right in 6 (85.7%" in benchmark.report(rows)
    assert benchmark.report(rows).endswith("unknown. No idea.")
