"""Unmodified LIBERO: the reference environment for `rpent verify`, the tests and the benchmarks.

None of our simulator code runs here, not even our task lookup.
"""

from typing import Any

from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.catalog import CustomTask
from rpent_nb.robots.robosuite_common.package import seeded


def start(suite: str, task: int, seed: int, camera_size: int | None = None) -> Any:
    """Create an environment in an episode's initial state, before the settling steps.

    Args:
        suite: The suite's name.
        task: The task's number in the suite.
        seed: The episode's seed.
        camera_size: The side of the cameras' images, in pixels. If None, it renders nothing.
    """
    benchmark = package.reference_suite(suite)
    env = package.make_env(benchmark.get_task_bddl_file_path(task), camera_size)
    with seeded(seed):
        env.reset()
    env.set_init_state(benchmark.get_task_init_states(task)[seed % 50])
    return env


def start_custom(task: CustomTask, seed: int) -> Any:
    """Create an environment for a custom task, with the layout that LIBERO draws from `seed`."""
    with package.task_file(task) as file:
        env = package.make_env(file)
    with seeded(seed):
        env.reset()
    return env
