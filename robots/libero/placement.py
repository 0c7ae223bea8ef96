"""Extract LIBERO's placement rules from an environment in which nothing has been placed yet."""

import dataclasses
from typing import Any

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.libero.catalog import STATES_PER_TASK
from rpent_nb.robots.mujoco_sim.placement_sampler import JointRange, ObjectPlacement, SampledRules
from rpent_nb.robots.mujoco_sim.scene import Layout
from rpent_nb.robots.robosuite_common.scene_extraction import read_item


@dataclasses.dataclass(frozen=True)
class StoredRules:
    """`Rules` for a suite's task, which starts from one of LIBERO's stored states.

    Those states do not include the fixtures' poses, so these are still drawn from the seed.

    Attributes:
        sampled: The rules that place the fixtures and test the goal.
        states: Rows of time, `qpos` and `qvel`. Shape (n, 1 + nq + nv).
    """

    sampled: SampledRules
    states: Floats

    def layout(self, seed: int) -> Layout:
        rules = self.sampled
        time, qpos, qvel = np.split(self.states[seed % STATES_PER_TASK], [1, 1 + len(rules.qpos)])
        poses = rules.layout(seed).fixture_poses if rules.fixtures else np.empty((0, 7))
        return Layout(qpos, qvel, float(time[0]), poses)

    def solved(self, data: mujoco.MjData) -> bool:
        return self.sampled.solved(data)


def read_items(env: Any) -> list[ObjectPlacement]:
    """Return the objects' placements in LIBERO's order: on the table, at regions, on objects."""
    items: list[ObjectPlacement] = []
    groups = (
        env.placement_initializer,
        env.conditional_placement_initializer,
        env.conditional_placement_on_objects_initializer,
    )
    for group in groups:
        for name, sampler in group.samplers.items():
            item = read_item(env, sampler, *sampler.mujoco_objects)
            item = dataclasses.replace(item, scalar_last=item.fixture is None)
            if sample_args := group.sample_args[name]:
                inside = type(sampler).__name__.startswith("InSite")
                item = _stacked(env, item, items, sample_args, inside)
            items.append(item)
    return items


def read_parts(env: Any) -> list[JointRange]:
    """Return the joint ranges of the drawers, doors and knobs that start open, shut, on or off."""
    address = env.sim.model.get_joint_qpos_addr
    return [
        JointRange(
            tuple(int(address(joint)) for joint in env.get_object(sampler.name).joints),
            *map(float, sampler.joint_ranges),
        )
        for sampler in env.object_property_initializers
    ]


def _stacked(
    env: Any,
    item: ObjectPlacement,
    earlier: list[ObjectPlacement],
    sample_args: dict[str, str],
    inside: bool,
) -> ObjectPlacement:
    """Return `item`, changed to stand on or inside the earlier object that supports it."""
    on = [other.name for other in earlier].index(sample_args["reference"])
    site = _site_matrix(env, sample_args["site_name"]) if "site_name" in sample_args else None
    if inside:  # No redraw: the reference environment stops in a debugger if there is no room.
        return dataclasses.replace(item, on=on, site=site, areas=0 * item.areas, redraws=False)
    origin = item.origin + np.array([0, 0, earlier[on].top])
    return dataclasses.replace(item, on=on, site=site, origin=origin)


def _site_matrix(env: Any, name: str) -> Floats:
    """Return `ObjectPlacement.site` for a region, whose position moves with its drawer."""
    model = env.sim.model._model
    data = env.sim.data._data
    site = model.site(name).id
    jacobian = np.zeros((3, model.nv))
    mujoco.mj_jacSite(model, data, jacobian, None, site)
    slides = model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE
    slopes = np.zeros((3, model.nq))
    slopes[:, model.jnt_qposadr[slides]] = jacobian[:, model.jnt_dofadr[slides]]
    return np.column_stack([data.site_xpos[site] - slopes @ data.qpos, slopes])
