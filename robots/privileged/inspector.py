"""`MujocoInspector`: reads a goal's clauses and the contacts off snapshots of a MuJoCo scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.inspector import SCENERY, Clause, GripperFacts, SceneOutline, StateFacts
from rpent_nb.env.interface import Edits
from rpent_nb.robots.mujoco_sim.goal_predicates import JointsBetween
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import MujocoStateRenderer
from rpent_nb.robots.privileged.oracle.mechanisms import Mechanism, box_corners

# A contact squeezes if its normal is within 60 degrees of the closing axis.
_SQUEEZING_COSINE = 0.5
_NOWHERE = np.full(3, np.nan)
ROBOT = 0
"""The robot's index among the owners of geoms."""


@dataclass(frozen=True)
class ClauseTest:
    """A clause of a goal, and how to read it from the poses and contacts in an `MjData`.

    Attributes:
        clause: The clause.
        holds: Returns whether it is true.
        destination: Returns where its object belongs, in world metres.
    """

    clause: Clause
    holds: Callable[[mujoco.MjData], bool]
    destination: Callable[[mujoco.MjData], Floats] = lambda _: _NOWHERE


class SceneObjects:
    """The objects of a scene, sorted by how they can move.

    Attributes:
        scene: The scene.
        loose: The names of the objects that have a free joint.
        parts: The drawers, doors and knobs, by name.
        radii: How many metres each of those two kinds reaches from its centre of mass, by name.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        model, data = scene.model, mujoco.MjData(scene.model)
        mujoco.mj_kinematics(model, data)
        self.loose: list[str] = []
        self.parts: dict[str, Mechanism] = {}
        self.radii: dict[str, float] = {}
        for name, bodies in scene.objects.items():
            if (joint := model.body_jntadr[bodies[0]]) < 0:
                continue
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                self.loose.append(name)
            else:
                self.parts[name] = Mechanism(model, data, name, bodies)
            offsets = box_corners(model, data, bodies) - data.xipos[self.heaviest_body(name)]
            self.radii[name] = float(abs(offsets).max(initial=0))

    def heaviest_body(self, name: str) -> int:
        """Return the body whose centre of mass stands for an object's centre."""
        return max(self.scene.objects[name], key=lambda body: self.scene.model.body_mass[body])

    def name_of(self, body: int) -> str:
        """Return the name of the smallest object or part that a body belongs to, or `SCENERY`."""
        return next(iter(self._owners(body)), SCENERY)

    def fixture_of(self, part: str) -> str:
        """Return the name of the whole object that a moving part is on."""
        return self._owners(self.scene.objects[part][0])[-1]

    def joint_test(self, condition: JointsBetween) -> ClauseTest:
        """Return the test of a condition on drawers, doors or knobs."""
        parts = [part for part in self.parts.values() if part.qpos in condition.qpos]
        if not parts:
            return ClauseTest(Clause("The joints are in range"), condition.holds)
        opening = condition.low < parts[0].fully_open < condition.high
        name = parts[0].name if len(parts) == 1 else self.fixture_of(parts[0].name)
        text = f"{parts[0].predicate(opening=opening)}({name})"
        names = tuple(part.name for part in parts)
        return ClauseTest(Clause(text, "open" if opening else "shut", names), condition.holds)

    def _owners(self, body: int) -> list[str]:
        """Return the names of the objects that contain a body, the smallest first."""
        objects = self.scene.objects
        owners = (name for name, bodies in objects.items() if body in bodies)
        return sorted(owners, key=lambda name: len(objects[name]))


class MujocoInspector:
    """The `Inspector` of a MuJoCo scene with one arm.

    Args:
        renderer: The simulator, or a render copy of it.
        read_goal: Returns a test for each clause of the scene's goal.
    """

    def __init__(
        self,
        renderer: MujocoStateRenderer,
        read_goal: Callable[[SceneObjects], Sequence[ClauseTest]],
    ) -> None:
        self._renderer = renderer
        scene, model = renderer.scene, renderer.model
        objects = SceneObjects(scene)
        self._tests = read_goal(objects)
        self.outline = SceneOutline(
            goal=[test.clause for test in self._tests],
            radii=objects.radii,
            parts={name: objects.fixture_of(name) for name in objects.parts},
        )
        self._centre_bodies = np.array([objects.heaviest_body(n) for n in objects.radii], int)
        parts = [objects.parts.get(name) for name in objects.radii]
        self._travel_qpos = np.array([part.qpos if part else 0 for part in parts], int)
        self._travel_scale = np.array([1 / part.fully_open if part else 0 for part in parts])

        self._names = ["the robot", SCENERY, *scene.objects]
        owners = np.array([self._names.index(objects.name_of(body)) for body in range(model.nbody)])
        owners[model.body_rootid == model.body_rootid[scene.gripper.body]] = ROBOT
        self._geom_owners = owners[model.geom_bodyid]
        self._contacts_by_codes: dict[frozenset[int], tuple[set[tuple[str, str]], set[str]]] = {}

    def inspect(self, states: Floats, actions: Floats, edits: Edits) -> Sequence[StateFacts]:
        leads = actions[:, :3].clip(-1, 1) * self._renderer.scene.arm.action_scale[:3]
        with self._renderer.contact_solver(states[0], edits) as solve:
            return [
                self._facts(solve(state), lead, command=float(state[-1]))
                for state, lead in zip(states, leads, strict=True)
            ]

    def _facts(self, data: mujoco.MjData, lead: Floats, command: float) -> StateFacts:
        owners = self._geom_owners[data.contact.geom]
        contacts, touching = self._named_contacts(owners)
        hand = self._renderer.read_end_effector(data, command)
        pinched = None
        if touching and command >= 0:
            pinched = self._pinched(data, owners, closing_axis=hand.rotation[:, 1])
        return StateFacts(
            holds=[test.holds(data) for test in self._tests],
            destinations=np.array([test.destination(data) for test in self._tests]),
            centres=data.xipos[self._centre_bodies],
            ups=data.xmat[self._centre_bodies, 6:],
            travel=data.qpos[self._travel_qpos] * self._travel_scale,
            contacts=contacts,
            grippers=[GripperFacts(hand.position, lead, hand.opening, command, pinched, touching)],
        )

    def _named_contacts(self, owners: Floats) -> tuple[set[tuple[str, str]], set[str]]:
        """Return the pairs that touch, and what the robot touches. Most states repeat another's."""
        names = self._names
        codes = frozenset((owners[:, 0] * len(names) + owners[:, 1]).tolist())
        if codes not in self._contacts_by_codes:
            pairs = {tuple(sorted(divmod(code, len(names)))) for code in codes}
            self._contacts_by_codes[codes] = (
                {(names[a], names[b]) for a, b in pairs if a not in (ROBOT, b)},
                {names[b] for a, b in pairs if a == ROBOT != b},
            )
        return self._contacts_by_codes[codes]

    def _pinched(self, data: mujoco.MjData, owners: Floats, closing_axis: Floats) -> str | None:
        """Return the name of what the robot presses on from both sides along the closing axis."""
        is_robot = owners == ROBOT
        # A contact's normal points from its first geom to its second.
        sides = is_robot[:, 0].astype(int) - is_robot[:, 1]
        pushes = sides * (data.contact.frame[:, :3] @ closing_axis)
        others = owners.sum(axis=1)
        one_way, other_way = (
            set(others[sign * pushes > _SQUEEZING_COSINE].tolist()) for sign in (1, -1)
        )
        pairs = owners.tolist()
        # Two objects may be squeezed together, with one finger on each.
        squeezed = one_way & other_way or {
            min(a, b) for a in one_way for b in other_way if [a, b] in pairs or [b, a] in pairs
        }
        return self._names[max(squeezed)] if squeezed else None
