"""Our simulator against stock LIBERO, in each kind of scene."""

import functools

import numpy as np
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.robots.libero import reference_env
from rpent_nb.robots.tools import vla_client
from rpent_nb.robots.tools.policies import openpi
from tests.exhaustive import exhaustive_except
from tests.robots.memory import free_closed_scenes

pytestmark = pytest.mark.slow

SEED, SIZE = 53, 256
FAST = [1, 1, 1, 0, 0, 1, -1]
STOCK_CAMERAS = {"image": "agentview", "wrist_image": "robot0_eye_in_hand"}
SCENES = {
    "floor": ("libero_object_swap", 2),  # in a region of an object
    "table": ("libero_spatial", 4),  # on an object; a drawer starts open
    "kitchen": ("libero_10", 3),  # in a region of a fixture, and close
    "stove": ("libero_10", 8),  # on a region of a fixture, and turn on; it starts lit
    "living room": ("libero_10", 6),  # on a region of the table
}


def enable_cameras(env, enabled):
    """Not through `modify_observable`, which would change when in a step they are sampled."""
    for name in STOCK_CAMERAS.values():
        env.env._observables[f"{name}_image"]._enabled = enabled


@pytest.fixture(scope="module", params=exhaustive_except(SCENES, "table", "kitchen"))
def pair(request, tmp_path_factory):
    free_closed_scenes()
    suite, task = SCENES[request.param]
    with rp.Session(
        suite=suite, task=task, seed=1, output_dir=tmp_path_factory.mktemp("a") / "run"
    ) as ours:
        ours.robo.set_gripper(1, 12)  # What ran before must not matter.
        ours.reset(seed=SEED)
        env = reference_env.start(suite, task, SEED, camera_size=SIZE)
        free_closed_scenes()  # Its reset has built the model a second time.
        enable_cameras(env, False)
        for _ in range(10):
            env.step([0, 0, 0, 0, 0, 0, -1])
        yield ours, env
        env.close()


@pytest.fixture(scope="module")
def stock_images(pair):
    """Stock's pixels by camera, bottom row first. No test may step between two that use them.

    A name that ends in `_image` has what `env.step` returned in a fast move. Stock's renderer is
    freed afterwards, because its textures and ours take 0.7 GB each.
    """
    ours, env = pair
    for is_last in (False, False, True):
        enable_cameras(env, is_last)
        ours.sim.step(FAST)
        seen, *_ = env.step(FAST)
    enable_cameras(env, False)
    env.sim.forward()
    names = STOCK_CAMERAS.values()
    images = {name: env.sim.render(SIZE, SIZE, camera_name=name) for name in names}
    images |= {f"{name}_image": seen[f"{name}_image"] for name in names}
    env.sim._render_context_offscreen = None
    free_closed_scenes()
    return images


def test_the_episode_starts_as_in_stock_and_at_rest(pair):
    ours, env = pair
    assert np.array_equal(ours.sim.model.body_pos, env.sim.model.body_pos)
    assert np.array_equal(ours.sim.model.body_quat, env.sim.model.body_quat)
    assert np.abs(ours.sim.data.qpos - env.sim.data.qpos).max() < 1e-9
    assert np.abs(ours.sim.data.qvel).max() < 0.1
    assert ours.instruction == env.language_instruction


def test_qpos_and_a_policys_state_follow_stock_over_100_random_actions(pair):
    from robosuite.utils.transform_utils import quat2axisangle

    ours, env = pair
    actions = np.random.default_rng(0).uniform(-1.2, 1.2, (100, 7))
    actions[::7, 3:] = 0  # No turn holds the old goal, and no grip the old command.
    for action in actions:
        ours.sim.step(action)
        seen, *_ = env.step(action)
        assert np.abs(ours.sim.data.qpos - env.sim.data.qpos).max() < 1e-9
        turn = quat2axisangle(seen["robot0_eef_quat"])
        state = [*seen["robot0_eef_pos"], *turn, *seen["robot0_gripper_qpos"]]
        sensed = ours._sim_thread.executor.call(ours._sim_thread.simulator.vla_state)
        assert np.abs(sensed - state).max() < 1e-6


def test_the_vla_planner_sends_the_images_of_openpis_example(pair, stock_images):
    ours, _ = pair
    observe = functools.partial(vla_client.observe, ours._episode.states, "go")
    sent = openpi.to_request(ours._sim_thread.executor.call(observe))
    for key, name in STOCK_CAMERAS.items():
        turned = PIL.Image.fromarray(stock_images[f"{name}_image"][::-1, ::-1].copy())
        theirs = np.asarray(turned.resize((224, 224), PIL.Image.Resampling.BILINEAR), int)
        assert np.abs(sent[f"observation/{key}"] - theirs).mean() < 0.1


def test_a_pi0_tool_gets_stocks_pixels_turned_by_180_degrees(pair, stock_images):
    ours, _ = pair
    observe = functools.partial(vla_client.observe, ours._episode.states, "go", "arm")
    sent = ours._sim_thread.executor.call(observe).as_batch()
    assert (sent["states"].shape, sent["states"].dtype) == ((1, 8), np.float32)
    for key, name in [("main_images", "agentview"), ("wrist_images", "robot0_eye_in_hand")]:
        theirs = stock_images[name][::-1, ::-1]
        assert (sent[key].shape, sent[key].dtype) == ((1, SIZE, SIZE, 3), np.uint8)
        assert np.abs(sent[key][0] - theirs.astype(int)).mean() < 0.1


@pytest.mark.parametrize(("camera", "name"), [("agentview",) * 2, ("wrist", "robot0_eye_in_hand")])
def test_exact_pixels_are_stocks_and_fast_ones_are_close(pair, stock_images, camera, name):
    ours, _ = pair
    theirs = stock_images[name][::-1]
    vertices = ours.sim.model.mesh_vert.copy()
    # The median, because `fast` leaves out the reflection that turns a stove's top white.
    assert np.median(np.abs(ours.sim.render(camera, SIZE, "fast").astype(int) - theirs)) <= 2
    assert np.array_equal(ours.sim.render(camera, SIZE, "exact"), theirs)
    assert np.array_equal(ours.sim.model.mesh_vert, vertices)


def test_goals_are_judged_as_in_stock(pair):
    ours, wrapper = pair
    env, random = wrapper.env, np.random.default_rng(0)
    model, data, rules = env.sim.model, env.sim.data, ours._sim_thread.simulator.scene.rules
    verdicts = []
    for _ in range(200):
        for _, name, *place in sorted(env.parsed_problem["goal_state"], key=len):
            if place:
                region = place[0] in env.object_sites_dict
                centre = (
                    data.get_site_xpos(place[0])
                    if region
                    else data.body_xpos[env.obj_body_id[place[0]]]
                )
                start, _ = model.get_joint_qpos_addr(env.objects_dict[name].joints[-1])
                spread = random.choice([0.01, 0.05])
                data.qpos[start : start + 3] = centre + random.normal([0, 0, 0.015], spread)
            else:
                (joint,) = env.get_object(name).joints
                low, high = model.jnt_range[model.joint_name2id(joint)]
                data.set_joint_qpos(joint, random.choice([high, random.uniform(low, high)]))
            env.sim.forward()
        verdicts.append(bool(env._check_success()))
        assert rules.solved(data._data) == verdicts[-1]
    assert 0 < sum(verdicts) < 200
