"""Seeded collisions, to compare the located contacts with MuJoCo's own list of them.

`python -m tests.robots.tools.collisions` prints the table in docs/skills.md.
"""

import collections
import math
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

import rpent_nb as rp
from rpent_nb.robots.arm.end_effector import Angles
from rpent_nb.robots.tools.skills.geometry import orientation

_HELD = "wine_bottle_1"
_OBSTACLE = "wooden_cabinet_1_main"


class Collision(NamedTuple):
    """A stall's `problem`, and the part, force and normal of the strongest true contact."""

    problem: str
    part: str | None
    force: np.ndarray
    normal: np.ndarray

    @property
    def part_is_named(self) -> bool:
        return self.part in self.problem.partition("Out of reach")[0]

    def side_is_named(self, push: np.ndarray) -> bool:
        """Return whether the sentence names the side that a push mostly comes from."""
        axis = int(np.abs(push).argmax())
        side = (("-x", "+x"), ("-y", "+y"), ("below", "above"))[axis][int(push[axis] < 0)]
        return side in self.problem.partition("Out of reach")[0]


def true_part(model, data, geom, point):
    """Name the part of the Panda that a point of a geom is on, or return None for another geom."""
    name = model.geom(geom).name
    hand = data.site("gripper0_grip_site")
    forward = (point - hand.xpos) @ hand.xmat.reshape(3, 3)[:, 2]
    if name.startswith("gripper0_finger"):
        return "fingertips" if forward > -0.011 else "a finger"
    if name.startswith("gripper0"):
        return "palm" if forward > -0.04 else "hand"
    if not name.startswith("robot0_link"):
        return None
    link = int(name[len("robot0_link")])
    if link > 5:
        return "wrist"
    if math.dist(point, data.joint("robot0_joint4").xanchor) < 0.13:
        return "elbow"
    return "forearm" if link > 3 else "upper arm"


def true_contact(session, holding):
    """Return the part that is pushed hardest, the force on it, and the surface's normal there."""
    model, data = session.sim.model, session.sim.data
    loads = collections.defaultdict(lambda: np.zeros((2, 3)))
    for index, contact in enumerate(data.contact):
        parts = [
            "held object"
            if holding and model.geom(geom).name.startswith(_HELD)
            else true_part(model, data, geom, contact.pos)
            for geom in contact.geom
        ]
        if all(parts) and {"fingertips", "a finger", "held object"} & set(parts):
            continue  # The grip.
        wrench, frame = np.zeros(6), contact.frame.reshape(3, 3)
        mujoco.mj_contactForce(model, data, index, wrench)
        for part, sign in zip(parts, (-1, 1), strict=True):
            if part:
                loads[part] += sign * np.array([wrench[:3] @ frame, wrench[0] * frame[0]])
    part = max(loads, key=lambda name: np.linalg.norm(loads[name][0]), default=None)
    if part is None or np.linalg.norm(loads[part][0]) < 1:
        return None, np.zeros(3), np.zeros(3)
    return part, *loads[part]


def _put_cabinet_beside_arm(session, rng):
    """Hang the cabinet beside the arm, and return a target that swings the arm into it."""
    side = rng.choice([-1, 1])
    session.sim.model.body(_OBSTACLE).pos = rng.uniform([-0.7, 0.27, 1.1], [-0.35, 0.33, 1.45]) * [
        1,
        side,
        1,
    ]
    return rng.uniform([-0.2, 0.45, 1.0], [0.0, 0.55, 1.25]) * [1, side, 1]


def collide(session, numbers) -> Iterator[Collision]:
    """Drive the arm blindly through a scene of `libero_goal`, and yield each stall."""
    for number in numbers:
        rng = np.random.default_rng(number)
        session.reset(seed=number % 10)
        heading, tilt = rng.uniform(-1.6, 1.6), rng.uniform(0, 1.6) * rng.integers(2)
        target = rng.uniform([-0.25, -0.3, 0.85], [0.15, 0.3, 1.05])
        if holding := number % 4 == 0:
            bottle = session.sim.data.body(f"{_HELD}_main").xpos
            session.robo.grasp(bottle + np.array([0, 0, 0.135]), lift=0.1)
        elif number % 4 == 1:
            target, tilt = _put_cabinet_beside_arm(session, rng), 0
        gripper = 1 if holding else int(rng.choice([-1, 1]))
        relative = orientation(heading, tilt) @ Angles(0, 0, 0).matrix()
        data = session.robo.move_pose(
            target,
            target_yaw=math.atan2(-relative[0, 1], relative[0, 0]),
            target_pitch=math.atan2(-relative[1, 2], relative[2, 2]),
            target_roll=math.asin(relative[0, 2]),
            gripper=gripper,
        ).data
        if data.get("stopped_by") == "stalled":
            yield Collision(
                data["problem"], *true_contact(session, holding and data["opening"] > 0.002)
            )


def main(numbers=range(1000, 1500)):
    with (
        tempfile.TemporaryDirectory() as folder,
        rp.Session(suite="libero_goal", task=7, output_dir=f"{folder}/run") as session,
    ):
        stalls = list(collide(session, numbers))
    print("| Part touched | Stalls | Part named | Side of the force | Side of the surface |")
    for part, count in collections.Counter(one.part for one in stalls if one.part).most_common():
        found = [one for one in stalls if one.part == part]
        named = sum(one.part_is_named for one in found)
        by_force = sum(one.side_is_named(one.force) for one in found)
        by_normal = sum(one.side_is_named(one.normal) for one in found)
        print(f"| {part} | {count} | {named} | {by_force} | {by_normal} |")
    either = sum(" or fingertips" in one.problem or " or palm" in one.problem for one in stalls)
    print(f"Sentences that name two parts: {either}")
    free = collections.Counter(one.problem[:7] for one in stalls if not one.part)
    print(f"With no contact, the sentences began: {dict(free)}")
    return stalls


if __name__ == "__main__":
    main()
