"""Sweeps with many episodes in a worker, on real worker processes."""

import os
import signal
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry
from rpent_nb.testing import BareStubRobot, Reply, ScriptedServer, call
from tests.helpers import FINISH, KNOWN, all_bytes, read_json, write
from tests.sweeps.killing import REPLIES, Interrupting, assert_like_lone_run

TASK = {"robot": "stub", "suite": "stub_basket", "task": 0, "no_images": True, "workers": 1}
MODEL = ("anthropic", "claude-opus-4-8")
REPLY_USD = 0.00625
TOOLS = """import os, time
def crash(robo):
    os._exit(7)
def hang(robo):
    time.sleep(600)
"""


def nudge_objects(session):
    """A set-up function whose writes differ with the seed, and take more than one job."""
    seed = session.options.seed
    session.sim.model.geom_friction[:, 0] *= 1 + seed / 10
    session.robo.set_gripper(1, 2)
    session.sim.data.qpos[0] += 0.01 * seed


@pytest.mark.on_libero
def test_episodes_on_one_scene_outlive_their_worker_and_equal_lone_sessions(session, capsys):
    conditions = {"perturb": {"light": 0.5, "camera_m": 0.02, "action_noise": 0.05}}
    conditions["setup"] = nudge_objects
    with ScriptedServer(script := Interrupting(3)) as server:
        options = server.options(*MODEL) | {"image_size": 128}
        episodes = {"suite": KNOWN["suite"], "task": KNOWN["task"], "seeds": range(3)}
        sweep = rp.sweep(**episodes, **options, **conditions, workers=1, concurrency=3)
        assert script.asked == {0: 3, 1: 3, 2: 6}
        try:
            for record in sweep.records:
                session.reset(seed=record.entry.seed, **conditions)
                assert_like_lone_run(record.directory, session.run(**options).output_dir)
        finally:
            session.options = session.options.model_copy(update={"setup": None})
            session._given = session._given.without("setup", "perturb")
    assert not list(sweep.output_dir.rglob("*.attempt-*"))
    assert "signal 9. (3 episodes will go on.)" in "".join(capsys.readouterr())


@pytest.mark.slow
def test_an_episode_that_crashes_or_hangs_costs_the_others_nothing():
    asked = Counter()

    def script(request):
        turn = len(request.tool_results)
        asked[request.model, turn] += 1
        if request.model != "good":
            return call(request.model)
        # They are still waiting for this reply when a worker is first in trouble.
        return replace(REPLIES[turn], delay_s=1 if turn == 2 else 0)

    config = {name: {"model": f"anthropic:{name}"} for name in ("good", "crash", "hang")}
    config["hang"]["planner_timeout_s"] = 1
    with ScriptedServer(script) as server:
        options = {**TASK, "base_url": server.url, "api_key": server.api_key, "config": config}
        options |= {"tools": write("own_faults.py", TOOLS), "episode_retries": 0}
        sweep = rp.sweep(**options, seeds=0, concurrency=3, hang_timeout_s=2)
    frame = sweep.to_dataframe().set_index("config")
    assert frame.outcome.to_dict() == {"good": "failed", "crash": "error", "hang": "error"}
    assert "exited with status 7" in frame.planner_error["crash"]
    assert "no sign of life" in frame.planner_error["hang"]
    assert (frame.retries.sum(), frame.turns["good"]) == (0, 3)
    assert asked["good", 0] == asked["good", 1] == 1


@pytest.mark.exhaustive
def test_a_sweep_that_is_stopped_goes_on_without_paying_again():
    with ScriptedServer(
        script := Interrupting(4, lambda: os.kill(os.getpid(), signal.SIGINT))
    ) as server:
        options = {**TASK, **server.options(*MODEL), "seeds": range(4), "output_dir": "out"}
        with pytest.raises(KeyboardInterrupt):
            rp.sweep(**options, concurrency=4)
        assert rp.load_sweep("out").summary().cost_usd[0] == pytest.approx(8 * REPLY_USD)
        assert server.api_key.encode() not in all_bytes("out")
        sweep = rp.sweep(**options, concurrency=2)
    assert script.asked == {0: 4, 1: 4, 2: 8}
    assert sweep.summary().cost_usd[0] == pytest.approx(12 * REPLY_USD)
    assert (sweep.complete, list(Path("out").rglob("*.attempt-*"))) == (True, [])


def test_the_cost_limit_holds_though_the_first_episode_was_cheap():
    def script(request):
        is_over = len(server.requests) == 1 or len(request.tool_results) == 4
        return FINISH if is_over else call("view_env_state")

    with ScriptedServer(script) as server:
        options = {**TASK, **server.options(*MODEL), "seeds": range(12), "concurrency": 12}
        with pytest.warns(UserWarning, match="stopped at"):
            sweep = rp.sweep(**options, max_cost_usd=20 * REPLY_USD)
        assert 20 <= len(server.requests) <= 20 + 5
        assert sweep.summary().cost_usd[0] == pytest.approx(len(server.requests) * REPLY_USD)
        sweep = rp.sweep(**options)
    assert (sweep.complete, len(server.requests)) == (True, 1 + 11 * 5)
    assert sweep.summary().cost_usd[0] == pytest.approx(56 * REPLY_USD)


def test_one_runs_rate_limit_holds_the_others_in_every_worker(tmp_path):
    gate, events = tmp_path / "limited", tmp_path / "events"

    class Limited(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            seed = read_json(output_dir / "result.json")["seed"]
            (tmp_path / f"began-{seed}").touch()
            while len(list(tmp_path.glob("began-*"))) < 4:
                time.sleep(0.01)
            if seed == 0:
                gate.write_text(str(time.time() + 2))
                toolkit.report_rate_limit(2)
            resources = toolkit.gate._resources
            while not resources.held:  # Until the driver has told this worker.
                time.sleep(0.01)
            toolkit.begin_request()
            with events.open("a") as file:
                file.write(f"{os.getpid()} {time.time()}\n")
            toolkit.dispatch("finish", status="stuck")

    rp.sweep(**TASK | {"workers": 2}, planner=Limited, seeds=range(4), concurrency=4)
    pids, times = zip(*map(str.split, events.read_text().splitlines()), strict=True)
    assert sorted(Counter(pids).values()) == [2, 2]
    assert min(map(float, times)) >= float(gate.read_text())


@pytest.mark.exhaustive
def test_a_planner_that_kills_its_worker_is_found_by_halving(tmp_path):
    class Killer(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            time.sleep(1)
            if read_json(output_dir / "result.json")["seed"] == 2:
                os._exit(3)
            time.sleep(0.5)
            toolkit.dispatch("finish", status="stuck")

    sweep = rp.sweep(**TASK, planner=Killer, seeds=range(4), concurrency=4, episode_retries=1)
    frame = sweep.to_dataframe()
    assert list(frame.outcome) == ["failed", "failed", "error", "failed"]
    assert list(frame.retries) == [0, 0, 1, 0]


@pytest.mark.exhaustive
def test_a_robot_that_cannot_be_shared_gets_a_worker_for_each_episode(monkeypatch):
    monkeypatch.setitem(robot_registry._registered, "bare", BareStubRobot)
    with ScriptedServer(Interrupting(3)) as server:
        options = {**TASK, **server.options(*MODEL), "robot": "bare", "seeds": range(3)}
        sweep = rp.sweep(**options | {"workers": None}, concurrency=3)
        # It can't be restored, so no reply is played to it again.
        assert (sweep.complete, list(sweep.to_dataframe().retries)) == (True, [1] * 3)
        with pytest.warns(UserWarning, match="needs a worker for each"):
            assert rp.sweep(**options, concurrency=3, output_dir="one").complete


@pytest.mark.exhaustive
def test_a_sweep_gets_through_a_provider_that_refuses_its_first_requests():
    def script(request):
        if len(server.requests) <= 4:
            return Reply(status=429, headers={"Retry-After": "1"})
        return REPLIES[len(request.tool_results)]

    with ScriptedServer(script) as server:
        options = {**TASK, **server.options(*MODEL), "workers": 2, "max_retries": 0}
        sweep = rp.sweep(**options, seeds=range(8), concurrency=8)
    assert (sweep.complete, len(server.requests)) == (True, 4 + 8 * 3)
    assert sweep.to_dataframe().retries.sum() == 0


@pytest.mark.exhaustive
def test_rollouts_outlive_their_worker(session):
    with ScriptedServer(REPLIES) as server:
        lone = session.run(**server.options(*MODEL), image_size=64).output_dir
    with ScriptedServer(script := Interrupting(3)) as server:
        access = {"base_url": server.url, "api_key": server.api_key}
        forks = rp.load(lone).rollouts(at=[1], repeats=3, workers=1, concurrency=3, **access)
    assert script.asked == {1: 3, 2: 6}
    for record in forks.records:
        assert (record.attempts, record.result.planner.cost) == ((), 2 * REPLY_USD)
        assert rp.load(record.directory).actions.tobytes() == rp.load(lone).actions.tobytes()


@pytest.mark.exhaustive
def test_explorations_outlive_their_worker():
    with ScriptedServer(script := Interrupting(2)) as server:
        options = {**TASK, **server.options(*MODEL), "seeds": range(2), "concurrency": 2}
        sweep = rp.sweep(
            **options, explore=True, explore_attempts_per_session=1, explore_sessions=2
        )
    assert script.asked == {0: 4, 1: 4, 2: 6}
    assert sweep.attempts().attempt.tolist() == [1, 2, 1, 2]
