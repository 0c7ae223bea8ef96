"""Build one of RoboCasa's own environments, the same one every time.

This runs in RoboCasa's Python, as a sibling of the server, and imports nothing of rpent_nb.
"""

import contextlib
import copy
import ctypes.util
import functools
import importlib
import importlib.util
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

# The most CPU time that a scene of stand-ins may take. One that builds takes a few seconds.
STAND_IN_LIMIT_S = 60.0

_SPLITS: dict[str, dict[str, Any]] = {
    "target": {
        "obj_instance_split": "target",
        "layout_and_style_ids": [(number, number) for number in range(1, 11)],
    },
    "pretrain": {"obj_instance_split": "pretrain", "layout_ids": -2, "style_ids": -2},
    "all": {"obj_instance_split": None, "layout_ids": -3, "style_ids": -3},
}


def make_env(task: str, split: str, seed: int, stand_ins: bool, **robosuite_keywords: Any) -> Any:
    """Return a RoboCasa environment that has been reset. Another reset would draw a new scene.

    The scene, the placements and the instruction depend on the task, the split and the seed alone.

    Args:
        task: A task's name, such as `OpenDrawer`.
        split: `target`, `pretrain` or `all`.
        seed: The seed of the environment's generator.
        stand_ins: Whether `ROBOCASA_ASSETS_PATH` names stand-in assets.
        **robosuite_keywords: For `robosuite.make`. By default nothing is rendered.

    Raises:
        ValueError: If the task or the split is unknown, or the stand-ins can't build the scene.
    """
    robosuite, tasks = _import_robocasa()
    if split not in _SPLITS:
        raise ValueError(f"RoboCasa has no split {split!r}. Choose from {', '.join(_SPLITS)}.")
    if task not in tasks:
        raise ValueError(f"This RoboCasa has no task {task!r}.")
    keywords = {
        "robots": "PandaOmron",
        "controller_configs": robosuite.load_composite_controller_config(robot="PandaOmron"),
        "has_renderer": False,
        "has_offscreen_renderer": False,
        "use_camera_obs": False,
        "ignore_done": True,
        "seed": seed,
        **_SPLITS[split],
        **robosuite_keywords,
    }
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if not stand_ins:
        env = robosuite.make(task, **keywords)
        # RPent resets twice before an episode, so its scene for a seed is the second one drawn.
        env.reset()
        env.reset()
        return env
    try:
        with _cpu_limit(STAND_IN_LIMIT_S):
            env = robosuite.make(task, **keywords)
            env.reset()
    except (Exception, _OutOfTime) as error:
        raise ValueError(
            f"The stand-in assets can't build {task} (split {split}, seed {seed}): "
            f"{str(error) or type(error).__name__}. Try another seed, or RoboCasa's own assets."
        ) from error
    return env


class _OutOfTime(BaseException):
    """Not an Exception, so that RoboCasa's retries don't catch it."""


@contextlib.contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Interrupt RoboCasa, which draws without end when no object or fixture fits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _OutOfTime(f"nothing fitted in {seconds:g} s")

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@functools.cache
def _import_robocasa() -> tuple[Any, Any]:
    """Import robosuite and RoboCasa, and return the former with the latter's tasks."""
    if sys.platform == "linux" and not ctypes.util.find_library("EGL"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")  # robosuite loads one even if it never draws.
    import robosuite
    import robosuite_shim

    robosuite_shim.apply()
    _import_with_assets(os.environ.get("ROBOCASA_ASSETS_PATH"))
    counters: Any = importlib.import_module("robocasa.models.fixtures.counter")
    # It lists a counter's regions from a set of XML elements, in the order of their addresses.
    counters.set = dict.fromkeys
    # It parses a table of styles anew for each fixture, which takes most of a reset.
    styles: Any = importlib.import_module("robocasa.models.scenes.scene_utils")
    styles.yaml = SimpleNamespace(safe_load=lambda file: copy.deepcopy(_parse_yaml(file.read())))
    kitchen = importlib.import_module("robocasa.environments.kitchen.kitchen")
    return robosuite, kitchen.REGISTERED_KITCHEN_ENVS


def _import_with_assets(folder: str | None) -> None:
    """Import RoboCasa with its assets in a folder, even a release that has no setting for it."""
    if not folder or "robocasa" in sys.modules:
        return
    spec = importlib.util.find_spec("robocasa")
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'robocasa'")
    package = sys.modules["robocasa"] = importlib.util.module_from_spec(spec)
    models: Any = importlib.import_module("robocasa.models")
    models.assets_root = folder
    spec.loader.exec_module(package)


@functools.cache
def _parse_yaml(text: str) -> Any:
    import yaml

    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
