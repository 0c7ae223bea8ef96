"""Read a LIBERO task's goal as the clauses that the oracle plans with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import OracleQuery
from rpent_nb.robots.libero.goal_clauses import goal_conditions
from rpent_nb.robots.libero.goal_predicates import InRegion, OverBody, OverRegion, Up
from rpent_nb.robots.mujoco_sim.goal_predicates import Condition, JointsBetween, Touching
from rpent_nb.robots.privileged.oracle.mujoco_facts import MujocoFacts
from rpent_nb.robots.privileged.oracle.situation import GoalClause, LiftClause, PlaceClause
from rpent_nb.robots.privileged.oracle.targets import RegionTarget

_OVER_REGION_M = 0.1  # How far above its site `OverRegion` holds.
_SQUARE_RATIO = 1.2  # A region whose sides differ by less is shared out along the world's y axis.


def read_situation(query: OracleQuery) -> tuple[list[GoalClause], MujocoFacts]:
    """Return the goal's clauses and the facts about the scene, as they are now."""
    facts = MujocoFacts(query.episode)
    return list(read_clauses(facts, goal_conditions(facts.scene))), facts


def read_clauses(facts: MujocoFacts, parts: Sequence[Condition]) -> Iterator[GoalClause]:
    """Yield the clauses of a goal, whose conditions are in the order that `read_goal` gives."""
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        holds = part.holds(facts.data)
        if isinstance(following, Touching):  # The second half of an `On`.
            holds = holds and following.holds(facts.data)
        if isinstance(part, JointsBetween):
            yield from facts.joint_clauses(part)
        elif isinstance(part, Up):
            item = facts.name_of(part.body)
            yield LiftClause(f"Up({item})", holds, item)
        elif isinstance(part, OverBody):
            yield _on_object(facts, part, holds, parts)
        elif isinstance(part, OverRegion | InRegion):
            yield _at_region(facts, part, holds, parts)


def _on_object(
    facts: MujocoFacts, part: OverBody, holds: bool, goal: Sequence[Condition]
) -> PlaceClause:
    item, base = facts.name_of(part.body), facts.name_of(part.support)
    sharing = [p for p in goal if isinstance(p, OverBody) and p.support == part.support]
    belonging = {facts.name_of(other.body) for other in sharing}
    # Only what stands where the object must go is in the way.
    occupants = [
        name
        for name in facts.load_on(base)
        if name not in belonging
        and OverBody(facts.scene.objects[name][0], part.support).holds(facts.data)
    ]
    text = f"On({item}, {base})"
    target = facts.support(base)
    return PlaceClause(text, holds, item, target, base, facts.access_to(base), occupants)


def _at_region(
    facts: MujocoFacts, part: OverRegion | InRegion, holds: bool, goal: Sequence[Condition]
) -> PlaceClause:
    site = facts.scene.model.site(part.site)
    body = int(site.bodyid[0])
    item, base = facts.name_of(part.body), facts.owner(body)
    others = [name for name in facts.loose if name not in (item, base, facts.held)]
    present = [n for n in others if replace(part, body=facts.scene.objects[n][0]).holds(facts.data)]
    is_flat = isinstance(part, OverRegion)
    bodies = facts.rigid_with(body) if base else facts.table_bodies()
    taken = [facts.footprint(name) for name in present]
    region = RegionTarget(bodies, *_goal_box(facts, part), is_flat, taken)
    sharing = [p for p in goal if isinstance(p, OverRegion) and p.site == part.site]
    belonging = {facts.name_of(other.body) for other in sharing}
    if is_flat and len(sharing) > 1:
        region = _share_of(region, len(sharing), facts.centre(item))
    # An object that is half as wide as a flat region leaves no room beside it.
    half_size = region.half_size
    occupants = [
        name
        for name in present
        if is_flat and name not in belonging and 2 * facts.footprint(name)[2] > half_size[:2].max()
    ]
    centre = facts.data.site_xpos[part.site]
    return PlaceClause(
        f"{'On' if is_flat else 'In'}({item}, {site.name})",
        holds,
        item,
        region,
        base,
        facts.access_at(centre),
        occupants,
        facts.are_stacked(facts.enclosure(facts.centre(item)), facts.enclosure(centre)),
    )


def _goal_box(facts: MujocoFacts, part: OverRegion | InRegion) -> tuple[Floats, Floats, Floats]:
    """Return the centre, axes and half size of the box in which a condition holds.

    The axes are ordered so that the last one points up. A site's own z axis need not.
    """
    centre = facts.data.site_xpos[part.site].copy()
    axes = facts.data.site_xmat[part.site].reshape(3, 3)
    half_size = part.size
    if isinstance(part, OverRegion):
        axes = axes.T  # LIBERO's `On` applies the site's rotation the wrong way round.
        centre += (half_size[2] + _OVER_REGION_M / 2) * axes[:, 2]
        half_size = np.array([*half_size[:2], _OVER_REGION_M / 2])
    order = np.argsort(abs(axes[2]), kind="stable")
    axes = axes[:, order]
    return centre, axes * [1, 1, np.sign(axes[2, 2])], half_size[order]


def _share_of(region: RegionTarget, count: int, item: Floats) -> RegionTarget:
    """Cut a region into strips, and return the emptiest, or the farthest from the object."""
    sides = region.half_size[:2]
    is_square = sides.max() < _SQUARE_RATIO * sides.min()
    # Side by side as the robot sees them, the gripper need not reach over one to place the next.
    along = int(abs(region.axes[1, :2]).argmax() if is_square else sides.argmax())
    half_size = region.half_size.copy()
    half_size[along] /= count
    offsets = (2 * np.arange(count) + 1 - count) * half_size[along]
    centres = region.centre + offsets[:, None] * region.axes[:, along]
    away_from = np.array([taken[:2] for taken in region.taken] or [item[:2]])
    room = np.linalg.norm(centres[:, None, :2] - away_from, axis=2).min(axis=1)
    return replace(region, centre=centres[room.argmax()], half_size=half_size)
