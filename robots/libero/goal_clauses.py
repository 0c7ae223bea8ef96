"""Read a LIBERO task's goal as the clauses that a diagnosis follows."""

from collections.abc import Callable, Sequence

import mujoco

from rpent_nb._util.arrays import Floats
from rpent_nb.env.inspector import SCENERY, Clause
from rpent_nb.robots.libero.goal_predicates import InRegion, OverBody, OverRegion, Up
from rpent_nb.robots.libero.placement import StoredRules
from rpent_nb.robots.mujoco_sim.goal_predicates import All, Condition, JointsBetween, Touching
from rpent_nb.robots.mujoco_sim.placement_sampler import SampledRules
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects


def goal_conditions(scene: Scene) -> Sequence[Condition]:
    """Return the conditions of a scene's goal, in the order that `read_goal` gives."""
    sampled = scene.rules.sampled if isinstance(scene.rules, StoredRules) else scene.rules
    assert isinstance(sampled, SampledRules)
    assert isinstance(sampled.goal, All)
    return sampled.goal.parts


def clause_tests(objects: SceneObjects) -> list[ClauseTest]:
    """Return a test for each clause of the task file's goal."""
    parts = goal_conditions(objects.scene)
    tests = []
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        # A `Touching` is the second half of an `On`.
        whole = All((part, following)) if isinstance(following, Touching) else part
        if isinstance(part, JointsBetween):
            tests.append(objects.joint_test(part))
        elif isinstance(part, Up):
            item = objects.name_of(part.body)
            tests.append(ClauseTest(Clause(f"Up({item})", "lift", (item,)), part.holds))
        elif isinstance(part, OverBody):
            tests.append(_on_object(objects, part, whole))
        elif isinstance(part, OverRegion | InRegion):
            tests.append(_at_region(objects, part, whole))
    return tests


def _on_object(objects: SceneObjects, part: OverBody, whole: Condition) -> ClauseTest:
    item, base = objects.name_of(part.body), objects.name_of(part.support)
    clause = Clause(f"On({item}, {base})", "place", (item,), base, base)
    offset = _centre_offset(objects, item)
    return ClauseTest(clause, whole.holds, lambda data: data.xpos[part.support] + offset(data))


def _at_region(objects: SceneObjects, part: OverRegion | InRegion, whole: Condition) -> ClauseTest:
    site = objects.scene.model.site(part.site)
    item, carrier = objects.name_of(part.body), objects.name_of(int(site.bodyid[0]))
    text = f"{'On' if isinstance(part, OverRegion) else 'In'}({item}, {site.name})"
    clause = Clause(text, "place", (item,), site.name, None if carrier == SCENERY else carrier)
    offset = _centre_offset(objects, item)
    return ClauseTest(clause, whole.holds, lambda data: data.site_xpos[part.site] + offset(data))


def _centre_offset(objects: SceneObjects, name: str) -> Callable[[mujoco.MjData], Floats]:
    """Return what reads an object's centre relative to its origin, which is what LIBERO tests."""
    heaviest, root = objects.heaviest_body(name), objects.scene.objects[name][0]
    return lambda data: data.xipos[heaviest] - data.xpos[root]
