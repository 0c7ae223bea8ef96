"""Unmodified LIBERO: the reference for `rpent verify`, the tests and the benchmarks.

None of this package's simulator code runs here, not even its task lookup.
"""

from typing import Any

from rpent_nb.robot import Floats, Replay
from rpent_nb.robots.libero import package


def start(suite: str, task: int, seed: int, camera_size: int | None = None) -> Any:
    """A new environment in an episode's initial state, before the settling steps."""
    benchmark = package.stock_suite(suite)
    env = package.make_env(benchmark.get_task_bddl_file_path(task), camera_size)
    env.seed(seed)
    env.reset()
    env.set_init_state(benchmark.get_task_init_states(task)[seed % 50])
    return env


def replay(suite: str, task: int, seed: int, actions: Floats) -> Replay:
    """Run actions from the initial state, and let LIBERO judge."""
    env = start(suite, task, seed)
    try:
        verdicts = [env.step(action)[2] for action in actions]
        return Replay(solved=any(verdicts), qpos=env.sim.data.qpos.copy())
    finally:
        env.close()
