"""Unmodified LIBERO: the reference for `rpent verify`, the tests and the benchmarks.

None of this package's simulator code runs here, not even its task lookup.
"""

from typing import Any

from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.catalog import CustomTask
from rpent_nb.robots.robosuite_common.package import seeded


def start(suite: str, task: int, seed: int, camera_size: int | None = None) -> Any:
    """A new environment in an episode's initial state, before the settling steps."""
    benchmark = package.stock_suite(suite)
    env = package.make_env(benchmark.get_task_bddl_file_path(task), camera_size)
    with seeded(seed):
        env.reset()
    env.set_init_state(benchmark.get_task_init_states(task)[seed % 50])
    return env


def start_own(task: CustomTask, seed: int) -> Any:
    """The same for a user's task, which has no stored states."""
    with package.task_file(task) as file:
        env = package.make_env(file)
    with seeded(seed):
        env.reset()
    return env
