"""`--robot libero --env-endpoint`, against a stand-in for RPent's server."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.errors import SimulatorError, ToolError, UsageError
from rpent_nb.export.verify import verify
from rpent_nb.robots.arm import KnowsItsBody
from rpent_nb.testing import call
from tests.helpers import KNOWN, all_bytes, run
from tests.robots.rpent_server.servers import libero_server

pytestmark = pytest.mark.slow

STILL = [0, 0, 0, 0, 0, 0, -1]


@pytest.fixture(scope="module")
def server():
    with libero_server(**KNOWN) as server:
        yield server


@pytest.fixture(scope="module")
def attached(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("attached") / "run"
    with rp.Session(env_endpoint=f"me:hunter2@{server.address}", output_dir=folder) as session:
        yield session


def test_a_model_solves_the_servers_task_and_the_record_needs_no_server(server, attached):
    s, sim = attached, server.world.sim
    s.reset()
    assert (s.result.suite, s.result.task, s.result.seed) == tuple(KNOWN.values())
    assert isinstance(s._sim_thread.simulator.arm("arm"), KnowsItsBody)
    truth = {name: sim.data.xpos[ids[0]].copy() for name, ids in sim.scene.objects.items()}
    seen = s.robo.list_objects().data["objects"]

    def nearest(name):
        return min(seen, key=lambda one: np.hypot(*(one["top_center"] - truth[name])[:2]))

    bottle = nearest("salad_dressing_1")
    assert len(seen) == len(truth), "The arm is not taken for an object."
    assert bottle["top_center"][:2] == pytest.approx(truth["salad_dressing_1"][:2], abs=0.01)
    script = [
        call("pick_up", point=bottle["point"]),
        call("put_down", point=nearest("basket_1")["point"]),
        call("release"),
        call("finish", status="success"),
    ]
    result, _ = run(s, script)
    assert (result.verdict, result.steps) == ("solved, finish(success)", server.world.steps)
    solving, refused = s.trace[2].result, s.trace[3].result
    assert solving.data["success"]
    assert solving.data["notice"] == refused.error
    assert "has ended the episode" in refused.error
    with pytest.raises(ToolError, match="has ended the episode"):
        s.sim.step(STILL)

    requests = len(server.requests)
    saved = rp.load(s.output_dir)
    assert np.array_equal(saved.trace[2].result.images["wrist"], solving.images["wrist"])
    assert saved.diagnose().cause is None
    assert "can't repeat" in verify(saved).message
    assert "env_endpoint=" in saved.export("again.py").read_text()
    assert len(server.requests) == requests
    assert b"hunter2" not in all_bytes(s.output_dir)


def test_what_the_server_cannot_do_is_refused_and_the_episode_goes_on(server, attached):
    s = attached
    s.reset()
    with pytest.raises(UsageError, match=r"has seed 0, not 1\..*again with --seed 1"):
        s.reset(seed=1)
    for options in ({"planner": "oracle"}, {"planner": "flash", "perception": "sim"}):
        with pytest.raises(UsageError, match="needs a simulator of our own"):
            s.run(**options)
    with pytest.warns(UserWarning, match="can tell the verdict even with --hide-success"):
        s._sim_thread.robot.check_options(s.options.model_copy(update={"hide_success": True}))
    assert s.sim.step(STILL) is False
    server.world.steps += 1
    with pytest.raises(SimulatorError, match="restarted, or another client"):
        s.sim.step(STILL)


def test_a_server_without_joints_gives_the_same_hand_and_may_run_out_of_steps(
    server, attached, monkeypatch
):
    attached.reset()
    with_joints = attached._sim_thread.simulator
    monkeypatch.delitem(server.methods, "env.raw_obs")
    monkeypatch.setitem(server.world.meta, "max_episode_steps", 3)
    with rp.Session(env_endpoint=server.address) as s:
        env = s._sim_thread.simulator
        assert not isinstance(env.arm("arm"), KnowsItsBody)
        # This server's `states` are sampled a substep or two before its `raw_obs`.
        assert env.state == pytest.approx(with_joints.state[:10], abs=1e-4)
        assert env.vla_state() == pytest.approx(server.world.sim.vla_state(), abs=1e-6)
        main, _ = env.vla_images(64)
        assert np.array_equal(
            main[::-1], server.methods["env.render_camera"]("agentview", 64, 64, 0)
        )
        with pytest.raises(SimulatorError, match="reset by a newer session"):
            attached.sim.step(STILL)
        data = s.robo.move_to([0.1, 0.2, 0.2]).data
        assert (data["steps"], data["stopped_by"], s.success) == (3, "episode_steps", False)
