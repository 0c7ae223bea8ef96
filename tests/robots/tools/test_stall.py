import math

import numpy as np
import pytest

from rpent_nb.robots.arm import SensesContact
from rpent_nb.robots.tools.base import _select_arm
from rpent_nb.robots.tools.stall import contact_force, find_contacts
from tests.robots.tools.collisions import collide

on_libero = pytest.mark.on_libero
FREE_FLOOR = [-0.3, 0.25, -0.1]


def arm_of(session):
    return session._controller.episode.sim_thread.simulator.arm("arm")


@on_libero
def test_a_stall_on_the_floor_is_the_same_after_a_rewind(session):
    assert not contact_force(arm_of(session)).any()
    first = session.robo.move_to(FREE_FLOOR).data
    force = contact_force(arm_of(session))
    assert first["problem"].startswith("Contact: something presses on the fingertips from below")
    assert force[2] > 10
    session.robo.move_to([-0.2, 0.2, 0.2])
    session.rewind(1)
    assert np.array_equal(contact_force(arm_of(session)), force)
    session.rewind(0)
    assert session.robo.move_to(FREE_FLOOR).data == first


@on_libero
def test_sensing_changes_no_state(session):
    session.robo.move_to(FREE_FLOOR)
    simulator = session._controller.episode.sim_thread.simulator
    before = simulator.snapshot()
    assert find_contacts(arm_of(session))
    assert arm_of(session).free_position(before, -np.eye(7)[2])[2] < 0.005
    assert np.array_equal(simulator.snapshot(), before)


@on_libero
def test_a_limit_is_not_taken_for_a_contact(session):
    far = session.robo.move_to([0.7, 0, 0.3], max_steps=400).data
    assert far["problem"].startswith("Out of reach: the arm is stretched out")
    session.rewind(0)
    session.robo.rotate_wrist(-1.5)
    turned = session.robo.rotate_wrist(-3, max_steps=100).data
    assert turned["problem"].startswith("Out of reach: joint 7 (wrist) is at its limit")


@on_libero
def test_the_held_object_is_named(session):
    session.robo.grasp([-0.2, -0.08, 0.12])
    problem = session.robo.move_to([-0.2, -0.08, 0.02], step_clip=0.01).data["problem"]
    assert "the held object" in problem
    assert "from below" in problem


@on_libero
def test_most_collisions_are_located(table):
    touched = [one for one in collide(table, range(10)) if one.part]
    assert len({one.part for one in touched}) >= 3
    assert np.mean([one.part_is_named for one in touched]) >= 0.7
    assert np.mean([one.side_is_named(one.force) for one in touched]) >= 0.85


@on_libero
def test_one_of_several_arms_keeps_its_capabilities(session):
    session.robo.move_to(FREE_FLOOR)
    arm = arm_of(session)
    selected = _select_arm([arm, arm], 1)
    assert isinstance(selected, SensesContact)
    assert np.array_equal(contact_force(selected), contact_force(arm))
    assert selected.action(np.zeros(3), np.zeros(3), 1).shape == (14,)


def test_an_arm_with_no_sensors_says_what_it_knows(session):
    arm = arm_of(session)
    assert contact_force(_select_arm([arm, arm], 0)) is None
    assert session.robo.move_to(FREE_FLOOR).data["problem"] == (
        "It got no further toward -z: something is in the way, or it is out of reach."
    )
    pushed = session.robo.push([0, 0, 0.3], [0.1, 0, 0.3]).data
    assert (pushed["ok"], "can't feel" in pushed["note"]) == (True, True)


def test_results_give_the_angles_that_the_skills_take(session):
    tilted = session.robo.hover([-0.1, 0, 0.2], heading=0.7, tilt=0.9).data
    assert (tilted["heading"], tilted["tilt"]) == pytest.approx((0.7, 0.9), abs=0.06)
    assert session.robo.view_env_state().data["tilt"] == tilted["tilt"]
    rim = session.robo.hover([-0.1, 0, 0.2], by="rim", radius=0.04, heading=-math.pi / 2).data
    assert (rim["heading"], rim["tilt"], rim["yaw"]) == pytest.approx((-1.57, 0, 0), abs=0.06)
    assert "tilt" not in session.robo.move_to([-0.1, 0.1, 0.2]).data
