"""Whole trials, from a stand-in client, with the adapter and without."""

import math
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.errors import UsageError
from rpent_nb.testing import ScriptedServer, ToolCall, call
from tests.helpers import cell, scripted, wait_until
from tests.robots.robodojo.stand_in import (
    BLOCK,
    BLOCK_SIDE,
    WAIT_S,
    World,
    in_background,
    usual_loop,
)

GRASP = {"xyz": BLOCK.tolist(), "heading": 1.57, "clearance": 0.08, "lift": 0.1, "arm": "right"}


def test_a_model_lifts_the_block_and_the_clients_verdict_is_recorded(serve):
    script = [call("grasp", **GRASP), call("finish", status="success")]
    with ScriptedServer(script) as model:
        server = serve(trials=1, rig="arx_x5", output_dir="out", **model.options())
        client = in_background(server.url, world := World())
        (result,) = server.wait(timeout=WAIT_S)
    assert world.success == [True]
    assert result.verdict == "solved, finish(success)"
    assert (result.suite, result.seed, result.instruction) == (
        "lift_block",
        7,
        "lift the red block",
    )
    assert result.steps == result.steps_to_success == world.steps <= 35
    assert result.options["max_episode_steps"] == world.step_lim
    assert sum(size > 10_000 for size in client.result(WAIT_S).sizes) == 1  # The first images.
    saved = rp.load("out/0001-lift_block")
    assert saved.result.environment_success is True
    last = saved.trace[0].result.images.render("cam_right_wrist", 320)
    assert np.array_equal(last, world.vision()["cam_right_wrist"]["color"])
    with pytest.raises(UsageError, match="can't restore"):
        saved.session()

    replayer = serve(trials=1, rig="arx_x5", replay=saved.output_dir)
    in_background(replayer.url, World())
    assert replayer.wait(timeout=WAIT_S)[0].verdict == "solved, finish(success), replayed"


@pytest.mark.slow
def test_code_mode_locates_and_lifts(serve):
    world = World()
    top = BLOCK[2] + BLOCK_SIDE / 2
    code = (
        f"x, y, z = robo.locate_on_plane({world.pixel('cam_head', [*BLOCK[:2], top])}, z={top})"
        ".data['xyz']\n"
        "robo.grasp([x, y, z - 0.02], heading=1.57, clearance=0.08, lift=0.1, arm='right')"
    )
    with ScriptedServer([cell(code), call("finish", status="success")]) as model:
        server = serve(trials=1, rig="arx_x5", policy_mode="code", **model.options())
        in_background(server.url, world)
        (result,) = server.wait(timeout=WAIT_S)
    assert result.verdict == "solved, finish(success)"


def test_a_verdict_after_the_planner_has_finished_is_the_simulators(serve):
    server = serve(trials=2, planner=scripted(ToolCall("grasp", GRASP)))
    lifted, missed = World(ends_on_success=False), World()
    missed.block[0] -= 0.2
    in_background(server.url, lifted, missed)
    results = server.wait(timeout=WAIT_S)
    assert [r.verdict for r in results] == [
        "solved, finish(stuck)",
        "not solved, finish(stuck)",
    ]
    assert [rp.load(r.output_dir).result.environment_success for r in results] == [True, False]
    assert [r.steps for r in results] == [lifted.steps, missed.steps]  # None was spent running out.


def test_the_clients_step_limit_ends_the_run(serve):
    server = serve(trials=1, planner=scripted(ToolCall("grasp", GRASP)))
    in_background(server.url, World(step_lim=5))
    (result,) = server.wait(timeout=WAIT_S)
    assert (result.verdict, result.steps) == ("not solved, episode_steps", 5)


def test_the_usual_loop_needs_no_adapter_and_gives_no_verdict(serve):
    up = ToolCall("move_to", {"xyz": [-0.3, -0.2, 1.0]})
    server = serve(trials=2, planner=scripted(up), client_timeout_s=WAIT_S)
    worlds = World(step_lim=20), World(step_lim=2)
    in_background(server.url, *worlds, loop=usual_loop).result(WAIT_S)
    first, second = server.wait(timeout=WAIT_S)
    assert first.verdict == "verdict unknown, finish(stuck)"
    assert math.dist(worlds[0].fingertips("left"), up.arguments["xyz"]) < 0.012
    assert (second.environment_success, second.steps) == (None, 2)
    assert [(r.suite, r.seed) for r in (first, second)] == [("stack_bowls", 0), ("stack_bowls", 1)]


def test_without_the_adapter_a_long_wait_costs_standstills(serve):
    server = serve(manual=True, hold_s=0.01)
    world = World(step_lim=10_000)
    start = world.fingertips("left")
    client = in_background(server.url, world, loop=usual_loop)
    session = server.next_trial(WAIT_S)
    wait_until(lambda: world.steps >= 2)
    server.close()
    assert client.exception(WAIT_S)
    assert np.allclose(world.fingertips("left"), start)
    assert f"{world.steps} steps spent waiting" in (session.output_dir / "run.log").read_text()


def test_a_paused_trial_is_stepped_and_edited_while_the_client_spends_no_step(serve):
    move = ToolCall("move_to", {"xyz": [-0.3, -0.2, 1.0]})
    server = serve(paused=True, hold_s=0.01, planner=scripted(move))
    in_background(server.url, world := World())
    session = server.next_trial(WAIT_S)
    run = session.latest_run
    assert run.next(WAIT_S).tool == "move_to"
    trial = session._sim_thread.env._trial
    wait_until(lambda: trial.requests > 2)
    assert world.steps == 0
    with pytest.raises(UsageError, match="Can't preview"):
        run.preview()
    run.edit(xyz=[-0.2, -0.2, 0.95])
    assert run.step().data["arrived"]
    assert math.dist(world.fingertips("left"), [-0.2, -0.2, 0.95]) < 0.012
    run.stop()  # The trial stays open, for a person to go on.
    session.robo.go_home()
    with pytest.raises(UsageError, match="client begins each episode"):
        session.reset(seed=1)
    server.end_trial()
    (result,) = server.wait(1, WAIT_S)
    assert result.verdict == "not solved, stopped, intervened"


def test_motions_spend_few_steps_and_one_round_trip_each(by_hand):
    session, world = by_hand()
    trial, start = session._sim_thread.env._trial, world.poses["left"].copy()
    down = {"left_yaw": 1.57, "left_pitch": 0, "left_roll": 0}
    moved = session.robo.move_arms([-0.2, -0.2, 0.85], [0.3, -0.1, 0.92], **down).data
    assert moved["arrived"]
    assert moved["steps"] <= 9  # A quarter turn.
    assert np.allclose(world.fingertips("left")[:2], world.poses["left"][:2], atol=0.01)
    assert session.robo.move_to([-0.2, -0.1, 0.85]).data["steps"] <= 6
    assert session.robo.set_gripper(1).data["opening"] == 0
    assert session.robo.release().data["steps"] == 5
    assert session.robo.move_arms(right_gripper=1).data["steps"] == 6
    assert session.robo.go_home().data["arrived"]
    assert np.allclose(world.poses["left"][:3], start[:3], atol=0.005)
    assert abs(world.poses["left"][3:] @ start[3:]) > 0.9999
    assert session.result.steps == world.steps
    waits = 1 + int(session.result.elapsed_s / 10)
    assert trial.requests <= world.steps + len(session.trace) + waits + 1


def test_the_gap_of_blocked_fingers_is_the_width_of_what_they_hold(by_hand):
    session, _ = by_hand(ends_on_success=False)
    grasped = session.robo.grasp(**GRASP).data
    assert grasped["ok"]
    assert grasped["opening"] == pytest.approx(BLOCK_SIDE, abs=0.001)
    assert grasped["success"] is None


def test_an_arm_that_sags_does_not_sink_while_it_is_told_to_stay(by_hand):
    session, world = by_hand(sag=0.002)
    height = world.fingertips("right")[2]
    for _ in range(10):
        session.sim.step(np.zeros(14))
    assert world.fingertips("right")[2] == pytest.approx(height - 0.002, abs=1e-4)


def test_closing_the_server_stops_the_run_and_tells_the_client(serve):
    server = serve(paused=True, planner=scripted())
    client = in_background(server.url, World())
    folder = server.next_trial(WAIT_S).output_dir
    server.close()
    assert client.exception(WAIT_S)
    assert rp.load(folder).result.verdict == "verdict unknown, stopped"
    with pytest.raises(UsageError, match="has closed"):
        server.next_trial()


def test_closing_a_trials_session_lets_the_client_go(serve):
    server = serve(manual=True)
    client = in_background(server.url, World())
    server.next_trial(WAIT_S).close()
    assert client.result(WAIT_S)
    assert server.wait(1, WAIT_S)[0].verdict == "verdict unknown, closed"
    assert "Use end_trial()" in server.problems[-1]


def test_the_robot_can_only_be_served():
    for suite in ("robodojo", "stack_blocks"):
        with pytest.raises(UsageError, match="rpent serve robodojo"):
            rp.Session(robot="robodojo", suite=suite)
    assert not Path("runs").exists()
