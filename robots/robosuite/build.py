"""Build a robosuite task's `Scene` from a reference environment, which is then discarded."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.robots.mujoco_sim import goal_predicates, placement_sampler
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.scene_cache import cached_scene
from rpent_nb.robots.mujoco_sim.warm_up import load_compiled_code
from rpent_nb.robots.robosuite import reference_env, suites
from rpent_nb.robots.robosuite_common import customization
from rpent_nb.robots.robosuite_common.package import (
    compiling_in_parts,
    fingerprint,
    import_quietly,
    model_files,
    precompiling_arm,
)
from rpent_nb.robots.robosuite_common.scene_extraction import read_item, read_rules, read_scene


def load_scene(suite: str, model: str) -> Scene:
    """Return the scene of a suite and an arm. If it is cached, robosuite is not imported."""
    if changes := customization.find(suite):
        customization.require_stock_goal_tests(changes)
        customization.warn_of_changed_task(changes, f"{suite} with the {model}")
        return build_scene(suite, model)
    sources = (
        Path(file).read_bytes() for file in (__file__, reference_env.__file__, suites.__file__)
    )
    inputs = content_hash(fingerprint(), suite, model, *sources)
    classes = (*placement_sampler.CLASSES, *goal_predicates.CONDITIONS)
    return cached_scene(inputs, lambda: build_scene(suite, model), classes)


def build_scene(suite: str, model: str) -> Scene:
    """Build the scene of a suite and an arm, without the cache."""
    with precompiling_arm(model):
        import_quietly("robosuite")
    with model_files() as files, compiling_in_parts(load_compiled_code):
        env = reference_env.make_env(suite, model)
    definition = suites.SUITES[suite]
    env.sim.forward()
    rules = read_rules(env, definition.goal(env), _placements(env))
    objects = {name: env.sim.model.body_name2id(body) for name, body in definition.objects.items()}
    return read_scene(env, rules, rules.fixtures, definition.surface_z, objects, files=files)


def _placements(env: Any) -> Iterator[placement_sampler.ObjectPlacement]:
    """Yield each object's placement.

    A task that uses one of several objects samples them all, and then moves the others far away.
    Those keep their random draws, but get no `qpos`.
    """
    root = env.placement_initializer
    samplers = root.samplers.values() if hasattr(root, "samplers") else [root]
    used = getattr(env, "obj_to_use", None)
    for sampler in samplers:
        for mujoco_object in sampler.mujoco_objects:
            item = read_item(env, sampler, mujoco_object)
            yield (
                item if used in (None, mujoco_object.name) else dataclasses.replace(item, qpos=None)
            )
