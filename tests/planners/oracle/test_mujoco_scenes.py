"""The clauses and pixels that the oracle reads from LIBERO's and robosuite's scenes."""

import math

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.env.oracle import OracleQuery
from rpent_nb.robots.libero.goal_predicates import InRegion, OverBody, OverRegion
from rpent_nb.robots.libero.oracle_goal import read_clauses
from rpent_nb.robots.mujoco_sim.goal_predicates import JointsBetween
from rpent_nb.robots.privileged.oracle.mujoco_facts import MujocoFacts
from rpent_nb.robots.privileged.oracle.pixels import choose_pixel
from tests.helpers import play_known

BOWL, CHEESE, PLATE = "akita_black_bowl_1", "cream_cheese_1", "plate_1"
TOP_DRAWER, MIDDLE_DRAWER = "wooden_cabinet_1_cabinet_top", "wooden_cabinet_1_cabinet_middle"
OPEN_M = -0.15


class Probe:
    """Asks the oracle's parts about a session's present state, on the simulator thread."""

    def __init__(self, session):
        episode = session._episode
        self._session, self._call = session, episode.sim_thread.executor.call
        self._oracle = episode.sim_thread.robot.oracle()
        assert session.result  # This records any direct write.
        self._query = OracleQuery(episode.states, episode.task, 0, session.options.image_side)
        self.facts = self._call(lambda: MujocoFacts(episode.states))

    def body(self, name):
        return self.facts.scene.objects[name][0]

    def region(self, kind, item, name):
        site = self.facts.scene.model.site(name)
        return kind(self.body(item), site.id, site.size.copy())

    def clauses(self, *conditions):
        return list(read_clauses(self.facts, conditions))

    def advise(self):
        return self._call(lambda: self._oracle.advise(self._query))

    def point_at(self, target):
        return self.xyz(
            self._call(lambda: choose_pixel(self._query, target, self.facts.is_unmoved))
        )

    def xyz(self, arguments):
        where = dict(arguments)
        return np.array(self._session.robo.back_project(*where.pop("point"), **where).data["xyz"])


def pull_out(session, level):
    session.sim.data.joint(f"wooden_cabinet_1_{level}_level").qpos = OPEN_M


def teleport(session, name, xyz):
    session.sim.data.joint(f"{name}_joint0").qpos[:3] = xyz
    session.robo.set_gripper(gripper=-1, steps=10)


def moves(access):
    return [(move.tool, move.part) for move in access]


def test_it_points_at_the_knob(table):
    call = Probe(table).advise()
    assert call.tool == "turn_on"
    assert table.robo.segment(**call.arguments).data["name"] == "flat_stove_1_button"


def test_an_open_drawer_is_pointed_at_by_its_front_and_filled_by_its_floor(table):
    pull_out(table, "top")
    probe = Probe(table)
    address = int(probe.facts.scene.model.joint("wooden_cabinet_1_top_level").qposadr[0])
    inside = probe.region(InRegion, BOWL, "wooden_cabinet_1_top_region")
    shut, put = probe.clauses(JointsBetween((address,), 0, math.inf), inside)
    assert (shut.move.tool, put.access) == ("push_shut", [])
    site = probe.facts.data.site_xpos[inside.site]
    assert probe.point_at(shut.move.target)[1] > site[1] + inside.size[1]  # It opens toward +y.
    floor = probe.point_at(put.target)
    assert abs(floor - site)[:2].max() < inside.size.max()
    assert floor[2] < site[2] - 0.02


def test_the_way_to_a_drawer_is_cleared(table):
    pull_out(table, "top")
    top = table.sim.data.site("wooden_cabinet_1_top_region").xpos
    teleport(table, CHEESE, top + np.array([0, -OPEN_M, 0]))
    probe = Probe(table)
    (clause,) = probe.clauses(probe.region(InRegion, CHEESE, "wooden_cabinet_1_middle_region"))
    assert moves(clause.access) == [("push_shut", TOP_DRAWER), ("pull_open", MIDDLE_DRAWER)]
    assert clause.extract_first
    (on_top,) = probe.clauses(probe.region(OverRegion, BOWL, "wooden_cabinet_1_top_side"))
    assert on_top.access == []


def test_two_objects_get_a_half_of_one_burner_each(table):
    def halves():
        probe = Probe(table)
        goal = [probe.region(OverRegion, n, "flat_stove_1_cook_region") for n in (CHEESE, BOWL)]
        middle = probe.facts.data.site_xpos[goal[0].site]
        return middle, [probe.point_at(clause.target) for clause in probe.clauses(*goal)]

    middle, (first, _) = halves()
    teleport(table, CHEESE, first + np.array([0, 0, 0.02]))
    _, (_, second) = halves()
    assert (first[1] - middle[1]) * (second[1] - middle[1]) < 0
    assert abs(second - middle).max() < 0.075


def test_what_lies_on_a_plate_is_in_the_way(table):
    assert Probe(table).facts.load_on(PLATE) == []
    teleport(table, CHEESE, table.sim.data.body(f"{PLATE}_main").xpos + np.array([0, 0, 0.03]))
    probe = Probe(table)
    (clause,) = probe.clauses(OverBody(probe.body(BOWL), probe.body(PLATE)))
    assert clause.occupants == [CHEESE]
    assert probe.facts.load_on(CHEESE) == []


@pytest.mark.on_libero
def test_it_follows_an_episode_that_a_person_plays(session):
    assert Probe(session).advise().tool == "pick_up"
    play_known(session, last=4)
    probe = Probe(session)
    assert probe.facts.held == "salad_dressing_1"
    call = probe.advise()
    assert call.tool == "put_down"
    assert math.dist(probe.xyz(call.arguments)[:2], probe.facts.centre("basket_1")[:2]) < 0.1

    aside = probe.point_at(probe.facts.free_spot("salad_dressing_1", []))
    others = [name for name in probe.facts.loose if name != "salad_dressing_1"]
    assert aside[2] == pytest.approx(probe.facts.scene.surface_z, abs=0.005)
    assert min(math.dist(aside[:2], probe.facts.centre(name)[:2]) for name in others) > 0.08

    play_known(session, first=4)
    assert Probe(session).advise().solved


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "purpose"),
    [
        ("Lift", "pick up red_cube for Up(red_cube)"),
        ("Stack", "pick up red_cube for On(red_cube, green_cube)"),
        ("PickPlaceCan", "pick up can for In(can, its compartment)"),
    ],
)
def test_it_reads_the_goals_of_robosuite(suite, purpose):
    with rp.Session(robot="robosuite", suite=suite, perception="sim") as session:
        call = Probe(session).advise()
        assert call.purpose == purpose
        assert session.robo.segment(**call.arguments).data["name"] == purpose.split()[2]
