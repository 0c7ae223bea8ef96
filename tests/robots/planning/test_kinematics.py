"""The arm's own model, against MuJoCo's kinematics."""

import dataclasses

import mujoco
import numpy as np
import pytest

from rpent_nb.robots.planning.kinematics import forward, track
from rpent_nb.robots.planning.poses import angle_between, pose_of, shifted
from rpent_nb.robots.robosuite import Robosuite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["Panda", "Sawyer", "UR5e"])
def simulator(request):
    robot = Robosuite()
    simulator = robot.load(dataclasses.replace(robot.tasks("Lift")[0], model=request.param))
    yield simulator
    simulator.close()


def true_pose(simulator, joints):
    scene = simulator.scene
    data = mujoco.MjData(scene.model)
    data.qpos[scene.arm.qpos] = joints
    mujoco.mj_kinematics(scene.model, data)
    return pose_of(data.site_xpos[scene.arm.site], data.xmat[scene.gripper.body].reshape(3, 3))


def test_forward_kinematics_are_mujocos(simulator):
    chain, rng = simulator.arm_model.chain, np.random.default_rng(0)
    for joints in rng.uniform(*chain.limits.clip(-np.pi, np.pi).T, (20, len(chain.home))):
        assert forward(chain, joints)[-1] == pytest.approx(true_pose(simulator, joints), abs=1e-9)


def test_tracking_finds_joints_that_mujoco_puts_at_the_goal(simulator):
    chain, rng = simulator.arm_model.chain, np.random.default_rng(1)
    postures = chain.home + rng.uniform(-0.3, 0.3, (20, len(chain.home)))
    postures = postures.clip(chain.limits[:, 0] + 0.1, chain.limits[:, 1] - 0.1)
    goals = np.array([true_pose(simulator, joints) for joints in postures])
    found, frames, errors = track(chain, chain.home, goals, 60)
    assert errors.max() < 0.002
    for joints, frame, goal in zip(found, frames[:, -1], goals, strict=True):
        reached = true_pose(simulator, joints)
        assert frame == pytest.approx(reached, abs=1e-9)
        assert reached[:3, 3] == pytest.approx(goal[:3, 3], abs=0.002)
        assert angle_between(reached, goal) < 0.02


def test_a_goal_out_of_reach_leaves_its_error_and_keeps_the_limits(simulator):
    chain, rng = simulator.arm_model.chain, np.random.default_rng(2)
    home = true_pose(simulator, chain.home)
    offsets = rng.normal(size=(10, 3))
    goals = np.array([shifted(home, 2.5 * one / np.linalg.norm(one)) for one in offsets])
    found, _, errors = track(chain, chain.home, goals, 40)
    assert ((chain.limits[:, 0] <= found) & (found <= chain.limits[:, 1])).all()
    for joints, error, goal in zip(found, errors, goals, strict=True):
        assert error >= np.linalg.norm((true_pose(simulator, joints) - goal)[:3, 3]) - 1e-9 > 0.3
