"""Our simulator against stock robosuite, in each suite and with each arm."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.robots.robosuite import reference_env
from tests.robots.memory import free_closed_scenes

pytestmark = pytest.mark.slow

SEED = 3
# Between them, every suite and every arm. The Robotiq 85's links rub on each other, which makes
# even stock chaotic, so its arms are held to less.
SCENES = {
    ("Lift", "UR5e"): 1e-2,
    ("Stack", "Sawyer"): 1e-9,
    ("PickPlaceCan", "Panda"): 1e-9,
    ("NutAssemblySquare", "Kinova3"): 1e-2,
    ("Door", "IIWA"): 1e-6,
}


@pytest.fixture(scope="module", params=SCENES, ids="-".join)
def pair(request, tmp_path_factory):
    free_closed_scenes()
    suite, arm = request.param
    folder = tmp_path_factory.mktemp("a") / "run"
    with rp.Session(robot="robosuite", suite=suite, robot_model=arm, output_dir=folder) as ours:
        ours.robo.set_gripper(1, 12)  # What ran before must not matter.
        ours.reset(seed=SEED)
        env = reference_env.start(suite, arm, SEED, cameras=suite == "Door")
        for _ in range(10):
            env.step([0, 0, 0, 0, 0, 0, -1])
        yield ours, env, SCENES[request.param]
        env.close()


def test_the_episode_starts_as_in_stock(pair):
    ours, env, _ = pair
    assert np.allclose(ours.sim.model.body_pos, env.sim.model.body_pos, rtol=0, atol=1e-12)
    assert np.allclose(ours.sim.model.body_quat, env.sim.model.body_quat, rtol=0, atol=1e-12)
    assert np.abs(ours.sim.data.qpos - env.sim.data.qpos).max() < 1e-4
    if env.has_offscreen_renderer:
        env.sim.forward()
        theirs = env.sim.render(128, 128, camera_name="agentview")[::-1]
        assert np.abs(ours.sim.render("agentview", 128, "exact") - theirs.astype(int)).mean() < 0.1


def test_the_arm_follows_stock_over_50_random_actions(pair):
    ours, env, tolerance = pair
    arm = env.robots[0]._ref_joint_pos_indexes
    for action in np.random.default_rng(0).uniform(-1, 1, (50, 7)) + np.eye(7)[2] * 0.4:
        ours.sim.step(action)
        env.step(action)
        assert np.abs(ours.sim.data.qpos[arm] - env.sim.data.qpos[arm]).max() < tolerance


def test_the_fingers_read_empty_when_shut_and_reach_their_widest(pair):
    ours, *_ = pair
    ours.reset()
    assert ours.robo.set_gripper(1, 25).data["opening"] < 0.002
    assert ours.robo.release(max_steps=40).data["steps"] < 40


def test_goals_are_judged_as_in_stock(pair):
    ours, env, _ = pair
    random, data, verdicts = np.random.default_rng(0), env.sim.data, []
    hand = data.site_xpos[env.robots[0].eef_site_id].copy()
    joint, centre, spread = {
        "Lift": ("cube_joint0", [0, 0, 0.84], 0.02),
        "Stack": ("cubeA_joint0", [0, 0, 0.86], 0.015),
        "PickPlaceCan": ("Can_joint0", [0.2, 0.4, 0.85], 0.1),
        "NutAssemblySquare": ("SquareNut_joint0", [0.23, 0.1, 0.85], 0.03),
        "Door": ("Door_hinge", None, None),
    }[ours.result.suite]
    for _ in range(200):
        if centre is None:
            data.set_joint_qpos(joint, random.uniform(0, 0.4))
        else:
            place = random.normal(centre if random.random() < 0.8 else hand, spread)
            data.set_joint_qpos(joint, [*place, 1, 0, 0, 0])
        if joint == "cubeA_joint0":
            data.set_joint_qpos("cubeB_joint0", [0, 0, 0.825, 1, 0, 0, 0])
        env.sim.forward()
        verdicts.append(bool(env._check_success()))
        assert ours._sim_thread.simulator.scene.rules.solved(data._data) == verdicts[-1]
    assert 0 < sum(verdicts) < 200
