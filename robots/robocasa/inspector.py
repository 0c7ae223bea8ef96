"""`KitchenInspector`: reads the goal and the contacts off a kitchen's states, for a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.inspector import Clause, StateFacts
from rpent_nb.env.interface import Edits
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.privileged.inspector import ClauseTest, MujocoInspector, SceneObjects
from rpent_nb.robots.robocasa.server.state_format import VERDICT
from rpent_nb.robots.robocasa.view import KitchenView, base_pose_in


class KitchenInspector:
    """The `Inspector` of a kitchen.

    The goal is one clause, and whether it holds is RoboCasa's own verdict, which each state has.
    """

    def __init__(self, view: KitchenView) -> None:
        self._view = view
        self._contacts = MujocoInspector(view.renderer, self._clause_tests)
        self.outline = replace(self._contacts.outline, check_source=view.outline.check_source)
        # A drawer's joint allows more than RoboCasa counts as fully open.
        self._travel_scale = np.ones(len(self.outline.radii))
        if (goal := view.outline.goal) and goal.travel:
            index = list(self.outline.radii).index(self.outline.goal[0].objects[0])
            joint = view.scene.model.joint(goal.joints[0])
            self._travel_scale[index] = np.abs(joint.range).max() / goal.travel

    def inspect(self, states: Floats, actions: Floats, edits: Edits) -> Sequence[StateFacts]:
        snapshots = np.array([self._view.as_snapshot(state) for state in states])
        headings = (base_pose_in(self._view.posed(state))[2] for state in states)
        in_world = actions.copy()
        for action, heading in zip(in_world, headings, strict=True):
            action[:3] = axis_rotation(2, heading) @ action[:3]
        return [
            facts._replace(holds=[bool(state[VERDICT])], travel=facts.travel * self._travel_scale)
            for facts, state in zip(
                self._contacts.inspect(snapshots, in_world, edits), states, strict=True
            )
        ]

    def _clause_tests(self, objects: SceneObjects) -> list[ClauseTest]:
        """Return the goal's clause and its destination. `inspect` replaces its test."""
        model, goal = objects.scene.model, self._view.outline.goal
        clause = Clause("RoboCasa's check of success")
        if goal and goal.joints:
            parts = tuple(model.body(model.joint(name).bodyid[0]).name for name in goal.joints)
            verb = "Open" if goal.kind == "open" else "Close"
            clause = Clause(f"{verb}({goal.fixture})", goal.kind, parts)
        elif goal and goal.item and (place := goal.container or goal.fixture):
            text = f"{'In' if goal.regions else 'On'}({goal.item}, {place}), with the hand away"
            clause = Clause(text, "place", (goal.item,), place, place)
            if goal.container:
                body = objects.heaviest_body(place)
                return [ClauseTest(clause, bool, lambda data: data.xipos[body])]
            if goal.regions:
                corner, *neighbours = np.array(goal.regions[0])
                centre = corner + np.subtract(neighbours, corner).sum(axis=0) / 2
                return [ClauseTest(clause, bool, lambda _: centre)]
        return [ClauseTest(clause, bool)]
