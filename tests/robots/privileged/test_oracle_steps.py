"""The order of the oracle's steps, in a world of names where every step succeeds."""

import numpy as np

from rpent_nb.robots.privileged.oracle.pixels import inner_part
from rpent_nb.robots.privileged.oracle.situation import (
    JointClause,
    JointMove,
    LiftClause,
    PlaceClause,
)
from rpent_nb.robots.privileged.oracle.steps import StepChooser
from rpent_nb.robots.privileged.oracle.targets import BodyTarget

HEIGHTS = {"low_drawer": 0.1, "top_drawer": 0.2}


class NamedWorld:
    """`SceneFacts` for objects that are `at` a place, and two drawers, one above the other."""

    def __init__(self, at, opened=(), held=None):
        self.at, self.opened, self.held = dict(at), set(opened), held

    def item(self, name):
        return BodyTarget([name], np.array([0, 0, HEIGHTS.get(name, 0)]))

    def access_to(self, name):
        return self.access_at(self.at.get(name))

    def load_on(self, name):
        return [item for item, place in self.at.items() if place == name]

    def free_spot(self, name, avoid):
        return self.item("table")

    def access_at(self, place):
        moves = []
        if place == "low_drawer" and "top_drawer" in self.opened:
            moves.append(JointMove("push_shut", "top_drawer", self.item("top_drawer")))
        if place in HEIGHTS and place not in self.opened:
            moves.append(JointMove("pull_open", place, self.item(place)))
        return moves

    def clause(self, text):
        verb, name, *rest = text.split()
        if verb == "lift":
            return LiftClause(text, self.held == name, name)
        if verb != "put":
            holds = (name in self.opened) == (verb in ("pull_open", "turn_on"))
            return JointClause(text, holds, JointMove(verb, name, self.item(name)))
        place, now = rest[0], self.at.get(name)
        occupants = [] if place in HEIGHTS else [n for n in self.load_on(place) if n != name]
        between_drawers = {place, now} == set(HEIGHTS)
        access = self.access_at(place)
        return PlaceClause(
            text, now == place, name, self.item(place), place, access, occupants, between_drawers
        )

    def solve(self, *goal):
        steps, done = [], set()
        while not all(clause.holds for clause in map(self.clause, goal)):
            step = StepChooser([self.clause(text) for text in goal], self, done).next_step()
            assert step.purpose not in done, steps
            done.add(step.purpose)
            (name,) = step.target.bodies
            steps.append(f"{step.tool} {name}")
            if step.tool == "pick_up":
                self.held, self.at[name] = name, None
            elif step.tool == "put_down":
                self.at[self.held], self.held = name, None
            elif step.tool in ("pull_open", "turn_on"):
                self.opened.add(name)
            else:
                self.opened.remove(name)
        return ", ".join(steps)


def test_a_drawer_is_opened_first_and_shut_last_though_it_began_shut():
    steps = NamedWorld({}).solve("push_shut top_drawer", "put bowl top_drawer", "turn_on knob")
    assert steps == (
        "turn_on knob, pull_open top_drawer, pick_up bowl, put_down top_drawer, "
        "push_shut top_drawer"
    )


def test_a_drawer_is_opened_to_take_something_out():
    steps = NamedWorld({"bowl": "low_drawer"}).solve("put bowl plate")
    assert steps == "pull_open low_drawer, pick_up bowl, put_down plate"


def test_the_lower_drawer_is_filled_before_the_upper_one_covers_it():
    steps = NamedWorld({}).solve("put cup top_drawer", "put bowl low_drawer")
    assert steps == (
        "pull_open low_drawer, pick_up bowl, put_down low_drawer, "
        "pull_open top_drawer, pick_up cup, put_down top_drawer"
    )


def test_an_object_waits_on_the_table_between_two_drawers():
    steps = NamedWorld({"bowl": "top_drawer"}).solve("put bowl low_drawer")
    assert steps == (
        "pull_open top_drawer, pick_up bowl, put_down table, push_shut top_drawer, "
        "pull_open low_drawer, pick_up bowl, put_down low_drawer"
    )


def test_a_base_is_moved_before_anything_is_stacked_on_it():
    steps = NamedWorld({}).solve("put cup bowl", "put bowl tray")
    assert steps == "pick_up bowl, put_down tray, pick_up cup, put_down bowl"


def test_a_finished_stack_is_taken_apart_and_not_carried():
    steps = NamedWorld({"cup": "bowl"}).solve("put cup bowl", "put bowl tray")
    assert steps == (
        "pick_up cup, put_down table, pick_up bowl, put_down tray, pick_up cup, put_down bowl"
    )


def test_two_objects_change_places():
    steps = NamedWorld({"a": "left", "b": "right"}).solve("put a right", "put b left")
    assert steps == "pick_up b, put_down table, pick_up a, put_down right, pick_up b, put_down left"


def test_the_fingers_are_emptied_to_open_a_drawer():
    steps = NamedWorld({}, held="bowl").solve("put bowl top_drawer")
    assert steps == "put_down table, pull_open top_drawer, pick_up bowl, put_down top_drawer"


def test_what_holds_is_skipped_and_lifting_comes_last():
    steps = NamedWorld({"bowl": "plate"}).solve("lift cup", "put bowl plate", "turn_on knob")
    assert steps == "turn_on knob, pick_up cup"


def test_the_inner_part_keeps_half_the_greatest_distance_from_the_edge():
    mask = np.zeros((30, 30), bool)
    mask[:11, :11] = True  # The image's border is an edge too.
    mask[5, 11:] = True  # A thin handle.
    expected = np.zeros_like(mask)
    expected[2:9, 2:9] = True
    assert np.array_equal(inner_part(mask), expected)
