"""The pointing tools with no arm model, no wrist camera or two arms, and under a run's options."""

import pytest

from rpent_nb.testing import BareStubRobot, StubRobot, TwoArmStubRobot
from tests.env.plugins import registered, stub_session
from tests.robots.tools.pointing.scenes import BASKET, BASKET_WALL, DRESSING, MILK, done


class NoWristCamera(StubRobot):
    spec_cameras = ("agentview",)
    camera_mounts = {"agentview": StubRobot.camera_mounts["agentview"]}  # noqa: RUF012


@pytest.fixture(autouse=True, scope="module")
def _variants_are_registered():
    with registered(bare=BareStubRobot, two_arms=TwoArmStubRobot, no_wrist=NoWristCamera):
        yield


def scaled(session, point):
    """A pixel of a square image of 512, in the session's first camera."""
    height, width, _ = next(iter(session.images.values())).shape
    scale = height / 512
    return [round(point[0] * scale), round((point[1] - 256) * scale + width / 2)]


def fetch(session, **arguments):
    dressing, basket = scaled(session, DRESSING), scaled(session, BASKET)
    done(session, "pick_up", point=dressing, **arguments)
    return done(session, "put_down", point=basket, step=0, **arguments)


@pytest.mark.parametrize(
    "options",
    [{"robot": "bare"}, {"robot": "no_wrist"}, {"no_images": True, "image_size": 128}],
    ids=str,
)
def test_an_object_is_put_in_the_basket(options):
    with stub_session(**options) as session:
        assert fetch(session)["success"]


def test_a_hidden_verdict_stays_hidden():
    with stub_session(hide_success=True) as session:
        assert "success" not in fetch(session)
        assert session.success


def test_only_the_arm_that_is_named_moves():
    with stub_session("two_arms") as session:
        before = session.sim.data.arms[0].copy()
        assert fetch(session, arm="right")["success"]
        assert session.sim.data.arms[0] == pytest.approx(before)


def test_reach_is_checked_for_either_arm():
    with stub_session("two_arms") as session:
        for arm in ("left", "right"):
            assert session.call("check_reach", xyz=[0, 0, 0.25], arm=arm).data["ok"]


def test_looking_needs_a_wrist_camera():
    with stub_session("no_wrist") as session:
        data = session.call("look_at", point=MILK).data
    assert (data["ok"], "wrist" in data["problem"], data["steps"]) == (False, True, 0)


@pytest.mark.parametrize(
    ("tool", "point"), [("pull_open", BASKET_WALL), ("push_shut", BASKET_WALL), ("turn_on", MILK)]
)
def test_a_scene_with_no_joints_is_left_as_it_was(session, tool, point):
    before = session.sim.data.objects.copy()
    data = session.call(tool, point=point).data
    assert (data["ok"], bool(data["problem"])) == (False, True)
    assert session.sim.data.objects == pytest.approx(before, abs=0.005)


@pytest.mark.parametrize("limit", [5, 30])
def test_a_call_ends_with_the_episode(limit):
    with stub_session(max_episode_steps=limit) as session:
        data = session.call("pick_up", point=DRESSING).data
    assert (data["ok"], data["stopped_by"], data["steps"]) == (False, "episode_steps", limit)
