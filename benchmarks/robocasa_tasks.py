"""Which of RoboCasa's tasks build and step on the stand-in assets.

python benchmarks/robocasa_tasks.py target50
python benchmarks/robocasa_tasks.py OpenDrawer BoilPot --seed 3 --split pretrain

A task passes if its scene builds within `make_env`'s time limit, has an instruction, is not solved
yet, and stays finite for a second of standing still.
"""

import argparse
import os
import sys
import time
from typing import Any

STEPS = 20


def check(make_env: Any, task: str, split: str, seed: int) -> str:
    """Return a line about a task that passes, or raise. It runs in RoboCasa's Python."""
    import numpy as np

    began = time.process_time()
    env = make_env(task, split, seed, True)
    built_s = time.process_time() - began
    for _ in range(STEPS):
        env.step(np.zeros(env.action_dim))
    if not np.isfinite(env.sim.data.qpos).all() or env.sim.data._data.warning.number.any():
        raise ValueError("the physics is unstable")
    if env._check_success():
        raise ValueError("it is solved before the robot has moved")
    return f"layout {env.layout_id}, {built_s:.1f} CPU s: {env.get_ep_meta()['lang'][:60]}"


def check_all(server: str, tasks: list[str], split: str, seed: int) -> None:
    """Print a line for each task, and the count."""
    sys.path.insert(0, server)
    from make_env import make_env

    passed = 0
    for task in tasks:
        try:
            print(f"ok   {task}: {check(make_env, task, split, seed)}", flush=True)
            passed += 1
        except Exception as error:
            print(f"FAIL {task}: {error!r}", flush=True)
    print(f"{passed} of {len(tasks)} tasks build and step (split {split}, seed {seed}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="+", help="Tasks, groups such as target50, or `all`.")
    parser.add_argument("--split", default="target")
    parser.add_argument("--seed", type=int, default=0, choices=range(20), metavar="0-19")
    parser.add_argument("--server", help=argparse.SUPPRESS)  # Given in RoboCasa's Python.
    given = parser.parse_args()
    if given.server:
        return check_all(given.server, given.tasks, given.split, given.seed)

    from rpent_nb.robots.robocasa import catalog
    from rpent_nb.robots.robocasa.install import find_install, folders

    groups = {**catalog.GROUPS, "all": tuple(catalog.TASKS)}
    tasks = [task for name in given.tasks for task in groups.get(name, [name])]
    install = find_install(None, "stand-in")
    flags = [f"--server={folders.SERVER}", f"--split={given.split}", f"--seed={given.seed}"]
    command = [str(install.python), "-P", __file__, *tasks, *flags]
    os.execve(install.python, command, {**os.environ, **install.environ})


if __name__ == "__main__":
    main()
