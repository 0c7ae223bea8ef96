"""Import, seed and fingerprint the `robosuite` package, on which LIBERO is also built.

Importing this module loads no simulator.
"""

import contextlib
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.versions import version
from rpent_nb.env.robot import ReplayResult
from rpent_nb.errors import SetupError, format_error
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.render import gl_backend

DISTRIBUTIONS = ("robosuite", "mujoco", "numpy")

_global_rng_lock = threading.RLock()


def import_quietly(name: str) -> Any:
    """Import robosuite, or a module that imports it, without its warnings and its log file.

    Raises:
        SetupError: If the import fails, or no OpenGL backend works.
    """
    setup.prepare()
    # Without this module robosuite prints three warnings and opens a log file in /tmp, which
    # fails when another user owns that file.
    spec = importlib.util.find_spec("robosuite")
    if spec and spec.origin and not Path(spec.origin).with_name("macros_private.py").exists():
        sys.modules.setdefault("robosuite.macros_private", types.ModuleType("macros_private"))
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    except ImportError as error:
        hint = f" {gl_backend.INSTALL_HINT}" if ".so" in str(error) else ""
        raise SetupError(f"{name} can't be imported: {format_error(error)}.{hint}") from error


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global random state inside a `with` block, and restore it afterwards.

    The reference environments draw from that state. One thread at a time may be inside the block.
    """
    with _global_rng_lock:
        before = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(before)


def replay(env: Any, judge: Callable[[], object], actions: Floats) -> ReplayResult:
    """Run actions in a reference environment, and then close it.

    Args:
        env: An environment that has been reset.
        judge: Returns whether the task is solved. It is called after each step.
        actions: Shape (steps, 7).
    """
    solved = False
    try:
        for action in actions:
            env.step(action)
            solved |= bool(judge())
        return ReplayResult(solved, env.sim.data.qpos.copy())
    finally:
        env.close()


def fingerprint(distributions: Iterable[str] = (), assets: Iterable[str] = ()) -> str:
    """Return a text that changes whenever something besides the task would change a scene.

    It covers the CPU architecture, package versions, each asset file's size and modification time,
    and the source of this module and of `scene_extraction`.

    Args:
        distributions: The packages that matter besides robosuite, MuJoCo and NumPy.
        assets: The asset folders that matter besides robosuite's.
    """
    lines = [platform.machine(), *map(version, (*DISTRIBUTIONS, *distributions))]
    robosuite_assets = importlib.metadata.distribution("robosuite").locate_file(
        "robosuite/models/assets"
    )
    for root in (str(robosuite_assets), *assets):
        for folder, _, names in os.walk(root):
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    status = os.stat(path)
                    lines.append(f"{path!a} {status.st_size} {status.st_mtime_ns}")
    # Found and not imported, because it imports MuJoCo. If it moves, this fails.
    extraction = importlib.util.find_spec("rpent_nb.robots.robosuite_common.scene_extraction")
    assert extraction is not None
    for source in (__file__, str(extraction.origin)):
        lines.append(Path(source).read_text(encoding="utf-8"))
    return "\n".join(sorted(lines))
