"""`SeveralArmInspector`: the `Inspector` of a MuJoCo scene with several arms."""

import dataclasses
from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.inspector import GripperFacts, StateFacts
from rpent_nb.env.interface import Edits
from rpent_nb.robots.mujoco_sim.arms_renderer import SeveralArmRenderer
from rpent_nb.robots.mujoco_sim.state_renderer import end_effector_of
from rpent_nb.robots.privileged.inspector import ROBOT, ClauseTest, MujocoInspector, SceneObjects

_OTHER_ARM = "the other arm"  # What an arm touches when two of them meet.


class SeveralArmInspector(MujocoInspector):
    """Reads what each arm touches and holds. An action has an equal part for each, in order.

    Args:
        renderer: The simulator, or a render copy of it.
        read_goal: Returns a test for each clause of the scene's goal.
    """

    def __init__(
        self,
        renderer: SeveralArmRenderer,
        read_goal: Callable[[SceneObjects], Sequence[ClauseTest]],
    ) -> None:
        super().__init__(renderer, read_goal)
        self.outline = dataclasses.replace(self.outline, arms=renderer.arm_names)
        self._arms = renderer
        roots = renderer.model.body_rootid
        in_arm = {
            name: roots[renderer.model.geom_bodyid] == roots[scene.gripper.body]
            for name, scene in renderer.arm_scenes.items()
        }
        in_any_arm = np.any(list(in_arm.values()), axis=0)
        self._geom_owners[in_any_arm] = ROBOT
        self._names.append(_OTHER_ARM)
        others = np.where(in_any_arm, self._names.index(_OTHER_ARM), self._geom_owners)
        self._owners_for = {name: np.where(own, ROBOT, others) for name, own in in_arm.items()}

    def inspect(self, states: Floats, actions: Floats, edits: Edits) -> Sequence[StateFacts]:
        names = self._arms.arm_names
        translations = actions.reshape(len(actions), len(names), -1)[..., :3].clip(-1, 1)
        facts = []
        with self._arms.contact_solver(states[0], edits) as solve:
            for state, commands in zip(states, translations, strict=True):
                data = solve(state)
                grippers = [
                    self._gripper(data, name, command, self._arms.grip_in(state, name))
                    for name, command in zip(names, commands, strict=True)
                ]
                facts.append(self._facts(data, np.zeros(3), -1.0)._replace(grippers=grippers))
        return facts

    def _gripper(
        self, data: mujoco.MjData, name: str, translation: Floats, grip: float
    ) -> GripperFacts:
        scene, owners = self._arms.arm_scenes[name], self._owners_for[name][data.contact.geom]
        _, touching = self._named_contacts(owners)
        hand = end_effector_of(scene, data, grip)
        pinched = None
        if touching and grip >= 0:
            pinched = self._pinched(data, owners, closing_axis=hand.rotation[:, 1])
        lead = translation * scene.arm.action_scale[:3]
        return GripperFacts(hand.position, lead, hand.opening, grip, pinched, touching)
