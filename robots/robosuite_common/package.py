"""robosuite as a package, which LIBERO is built on too. Importing this loads no simulator."""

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
from rpent_nb.robots.mujoco_sim import setup as machine
from rpent_nb.robots.mujoco_sim.render import gl_backend

DISTRIBUTIONS = ("robosuite", "mujoco", "numpy")

_drawing = threading.RLock()


def import_quietly(name: str) -> Any:
    """Import robosuite, or a module that does."""
    machine.prepare()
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
    """Seed NumPy's global stream, which environments draw from, and give it back afterwards."""
    with _drawing:
        before = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(before)


def replay(env: Any, judge: Callable[[], object], actions: Floats) -> ReplayResult:
    """Step an environment that has been reset, ask `judge` after each step, and close it."""
    solved = False
    try:
        for action in actions:
            env.step(action)
            solved |= bool(judge())
        return ReplayResult(solved, env.sim.data.qpos.copy())
    finally:
        env.close()


def fingerprint(distributions: Iterable[str] = (), assets: Iterable[str] = ()) -> str:
    """What decides a scene besides its task: the versions, and the asset files as they stand."""
    lines = [platform.machine(), *map(version, (*DISTRIBUTIONS, *distributions))]
    own = importlib.metadata.distribution("robosuite").locate_file("robosuite/models/assets")
    for root in (str(own), *assets):
        for folder, _, names in os.walk(root):
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    status = os.stat(path)
                    lines.append(f"{path!a} {status.st_size} {status.st_mtime_ns}")
    for source in (__file__, Path(__file__).with_name("scene_extraction.py")):
        lines.append(Path(source).read_text(encoding="utf-8"))
    return "\n".join(sorted(lines))
