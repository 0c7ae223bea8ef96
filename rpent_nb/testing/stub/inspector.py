"""`StubInspector`: reads a stub task's goal and contacts off recorded states."""

from collections.abc import Sequence

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.inspector import SCENERY, Clause, GripperFacts, SceneOutline, StateFacts
from rpent_nb.env.interface import Edits
from rpent_nb.env.robot import Task
from rpent_nb.testing.stub import world
from rpent_nb.testing.stub.env import StubEnv
from rpent_nb.testing.stub.world import StubData, StubModel

_NAMES = [item.name for item in world.OBJECTS]
_UPRIGHT = np.tile([0, 0, 1.0], (len(_NAMES), 1))


class StubInspector:
    """The `Inspector` of a `StubEnv`. A gripper touches only the floor and what it holds."""

    def __init__(self, task: Task, env: StubEnv) -> None:
        self._env, self._index = env, task.index
        self._arms = world.arm_specs(len(env.spec.arms))
        item, basket = _NAMES[task.index], _NAMES[world.BASKET]
        if task.suite == "stub_lift":
            self._holds = world.is_lifted
            clause = Clause(f"Up({item})", "lift", (item,))
        else:
            self._holds = world.is_in_basket
            clause = Clause(f"In({item}, {basket})", "place", (item,), basket, basket)
        radii = {item.name: max(item.half_size) for item in world.OBJECTS}
        self.outline = SceneOutline([clause], radii)

    def inspect(self, states: Floats, actions: Floats, edits: Edits) -> Sequence[StateFacts]:
        model = self._env.model_with(edits)
        return [
            self._facts(model, StubData(len(self._arms), state), action)
            for state, action in zip(states, actions, strict=True)
        ]

    def _facts(self, model: StubModel, data: StubData, action: Floats) -> StateFacts:
        is_placing = self.outline.goal[0].kind == "place"
        supports = world.resting_on(model, data)
        commands = action.reshape(-1, world.ARM_ACTION_SIZE).clip(-1, 1)
        return StateFacts(
            holds=[self._holds(model, data, self._index)],
            destinations=data.objects[[world.BASKET], :3] * (1 if is_placing else np.nan),
            centres=data.objects[:, :3],
            ups=_UPRIGHT,
            travel=np.zeros(len(_NAMES)),
            contacts={
                (_NAMES[index], SCENERY if support is None else _NAMES[support])
                for index, support in supports.items()
            },
            grippers=[self._gripper(data, arm, command) for arm, command in enumerate(commands)],
        )

    def _gripper(self, data: StubData, arm: int, command: Floats) -> GripperFacts:
        hand, index = data.end_effector(arm), world.held_by(data, arm)
        held = None if index is None else _NAMES[index]
        touching = set() if held is None else {held}
        if hand.position[2] <= world.LOWEST_GRIPPER_M:
            touching.add(SCENERY)
        lead = command[:3] * self._arms[arm].translation_scale
        return GripperFacts(hand.position, lead, hand.opening, hand.grip, held, touching)
