"""Episodes that take turns on one scene, in this process."""

import threading
import types

import numpy as np
import pytest

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.env import clock
from rpent_nb.env.perturbation import Perturbation
from rpent_nb.env.sharing import SceneShare, SharedScene, can_share, job_queue
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.episode.start import EpisodeStart
from rpent_nb.testing import BareStubRobot
from tests.helpers import wait_until

DOWN = np.array([0.3, 0.1, -1, 0, 0, 0, 1.0])


@pytest.fixture
def scene(session):
    return SharedScene(session._sim_thread)


def begin(scene, seed):
    share = SceneShare(scene)
    share.executor.call(lambda: EpisodeStart.reset(share, Perturbation({}, seed)))
    return share


def step(share):
    return share.run(lambda env: env.step(DOWN).state.tobytes())


def test_each_episode_finds_its_own_state_and_model(scene):
    alone = begin(scene, 1)
    expected = [step(alone) for _ in range(3)]
    alone.close()
    one, other = begin(scene, 1), begin(scene, 2)
    other.run(lambda env: env.model.geom_size.__imul__(1.5))
    edits = other.run(lambda env: env.model_edits())
    assert [(step(one), step(other))[0] for _ in range(3)] == expected
    assert one.run(lambda env: env.model_edits()) == {}
    assert other.run(lambda env: env.model_edits()) == edits != {}
    other.close()
    with pytest.raises(SessionClosedError):
        step(other)
    assert step(one) not in expected


@pytest.mark.on_libero
def test_a_tool_with_raw_access_finds_its_own_contacts_and_forces(scene):
    def read(env):
        return (
            env.data.qacc.tobytes(),
            env.data.efc_force.tobytes(),
            env.data.contact.dist.tobytes(),
        )

    one = begin(scene, 1)
    one.raw_access_granted = True
    step(one)
    before = one.run(read)
    step(begin(scene, 2))
    assert one.run(read) == before


def test_queueing_is_off_the_clock_and_an_episodes_own_job_is_on_it(scene, monkeypatch):
    now = types.SimpleNamespace(monotonic=lambda: 0.0)
    for module in (clock, job_queue):
        monkeypatch.setattr(module, "time", now)
    slow, queued, idle = (begin(scene, seed) for seed in range(3))
    clocks = [share.new_clock() for share in (slow, queued, idle)]
    began, release = threading.Event(), threading.Event()
    slow.executor.submit(lambda: (began.set(), release.wait()))
    began.wait()
    job = queued.executor.submit(lambda: None)
    now.monotonic = lambda: 100.0
    during = [one.elapsed_s for one in clocks]
    release.set()
    job.result()
    assert during == [one.elapsed_s for one in clocks] == [100, 0, 100]


def test_no_other_episode_runs_while_one_has_the_scene_exclusively(scene):
    one, other = begin(scene, 1), begin(scene, 2)
    with one.exclusively():
        waiting = other.executor.submit(lambda: None)
        step(one)
        assert not waiting.done()
    wait_until(waiting.done)


def test_a_robot_that_cannot_be_restored_is_not_shared(session):
    robot = BareStubRobot()
    bare = SimThread(robot, robot.task("stub_basket", 0, 0))
    assert (can_share(session._sim_thread), can_share(bare)) == (True, False)
    bare.close()
