"""Build a LIBERO task's `Scene` from a reference environment, which is then discarded."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.errors import SimulatorError
from rpent_nb.robots.libero import goal_predicates as libero_predicates
from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.catalog import CustomTask, LiberoTask
from rpent_nb.robots.libero.placement import StoredRules, read_items, read_parts
from rpent_nb.robots.mujoco_sim import goal_predicates, placement_sampler
from rpent_nb.robots.mujoco_sim.scene import Lamp, Rules, Scene, subtree
from rpent_nb.robots.mujoco_sim.scene_cache import cached_scene
from rpent_nb.robots.mujoco_sim.warm_up import load_compiled_code
from rpent_nb.robots.robosuite_common import customization
from rpent_nb.robots.robosuite_common.package import (
    compiling_in_parts,
    model_files,
    precompiling_arm,
)
from rpent_nb.robots.robosuite_common.scene_extraction import read_rules, read_scene

_CLASSES = (
    StoredRules,
    *placement_sampler.CLASSES,
    *goal_predicates.CONDITIONS,
    *libero_predicates.CONDITIONS,
)


def load_scene(task: LiberoTask | CustomTask) -> Scene:
    """Return a task's scene. If it is cached, robosuite is not imported."""
    if changes := package.customizations(task):
        customization.require_stock_goal_tests(changes)
        if isinstance(task, LiberoTask):
            customization.warn_of_changed_task(changes, f"{task.suite} task {task.index}")
        return build_scene(task)
    inputs: list[Any] = [Path(file).read_bytes() for file in (__file__, package.__file__)]
    if isinstance(task, CustomTask):
        inputs.append(task.text)
    else:
        states = np.ascontiguousarray(package.initial_states(task.states_file))
        inputs += [task.task_file.read_bytes(), states]
    return cached_scene(
        content_hash(package.fingerprint(), *inputs), lambda: build_scene(task), _CLASSES
    )


def build_scene(task: LiberoTask | CustomTask) -> Scene:
    """Build a task's scene, without the cache.

    Raises:
        SimulatorError: If the task's stored initial states do not fit its model.
    """
    with precompiling_arm("Panda"):
        package.environments()
    with (
        package.task_file(task) as file,
        model_files() as files,
        compiling_in_parts(load_compiled_code),
    ):
        env = package.make_env(file).env
    model = env.sim.model._model
    env.sim.forward()
    sampled = read_rules(env, libero_predicates.read_goal(env), read_items(env), read_parts(env))
    rules: Rules = sampled
    if isinstance(task, LiberoTask):
        states = np.asarray(package.initial_states(task.states_file), dtype=np.float64)
        if states.shape[1] != 1 + model.nq + model.nv:
            name = f"{task.suite} task {task.index}"
            raise SimulatorError(f"The initial states of {name} don't fit it.")
        rules = StoredRules(sampled, states)
    descendants = (body for root in env.obj_body_id.values() for body in subtree(model, root)[1:])
    parts = {model.body(body).name: body for body in descendants if model.body_jntnum[body]}
    objects = env.obj_body_id | parts
    lamps = _lamps(env, model)
    surface_z = _surface_height(env, model)
    return read_scene(env, rules, sampled.fixtures, surface_z, objects, lamps, files)


def _surface_height(env: Any, model: mujoco.MjModel) -> float:
    """Measure the table's or floor's height with rays. LIBERO's figure is up to 3.5 cm off."""
    data = env.sim.data._data
    hit = np.zeros(1, np.int32)
    down = np.array([0, 0, -1.0])
    heights = []
    for x, y in itertools.product(np.linspace(-0.2, 0.2, 5), repeat=2):
        origin = np.add(env.workspace_offset, [x, y, 0.1])
        distance = mujoco.mj_ray(model, data, origin, down, None, 1, -1, hit)
        if model.body_rootid[model.geom_bodyid[hit[0]]] not in env.obj_body_id.values():
            heights.append(origin[2] - distance)
    return float(np.median(heights)) if heights else float(env.workspace_offset[2])


def _lamps(env: Any, model: mujoco.MjModel) -> Iterator[Lamp]:
    for name in env.visualization_sites_list:
        switch = libero_predicates.joint_condition(env, "turnon", name)
        for site_name, _ in env.get_object(name).object_properties["vis_site_names"].values():
            site = model.site(site_name)
            yield Lamp(site.id, switch.qpos[-1], switch.low, 1 - float(site.rgba[3]))
