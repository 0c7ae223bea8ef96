"""Make a stock environment once, read a `Scene` off it, and let it go."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.robots.mujoco_sim import goal_predicates, placement_sampler
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.scene_cache import cached_scene
from rpent_nb.robots.robosuite import reference_env, suites
from rpent_nb.robots.robosuite_common import package as stock_package
from rpent_nb.robots.robosuite_common.scene_extraction import read_item, read_rules, read_scene


def load_scene(suite: str, model: str) -> Scene:
    """A scene, from the cache if it is there. That needs no import of robosuite."""
    sources = (
        Path(file).read_bytes() for file in (__file__, reference_env.__file__, suites.__file__)
    )
    inputs = content_hash(stock_package.fingerprint(), suite, model, *sources)
    classes = (*placement_sampler.CLASSES, *goal_predicates.CONDITIONS)
    return cached_scene(inputs, lambda: build_scene(suite, model), classes)


def build_scene(suite: str, model: str) -> Scene:
    """Compile a scene."""
    env, known = reference_env.make_env(suite, model), suites.SUITES[suite]
    env.sim.forward()
    rules = read_rules(env, known.goal(env), _items(env))
    objects = {name: env.sim.model.body_name2id(body) for name, body in known.objects.items()}
    return read_scene(env, rules, rules.fixtures, known.surface_z, objects)


def _items(env: Any) -> Iterator[placement_sampler.ObjectPlacement]:
    """A task with one of several objects places them all, and then sends the others far away."""
    top, used = env.placement_initializer, getattr(env, "obj_to_use", None)
    for sampler in getattr(top, "samplers", {"": top}).values():
        for thing in sampler.mujoco_objects:
            item = read_item(env, sampler, thing)
            yield item if used in (None, thing.name) else dataclasses.replace(item, qpos=None)
