"""Setup that must run before MuJoCo is imported: the GL backend, numba, and the version check."""

import functools
import os
import sys
import warnings

from rpent_nb._util.versions import version
from rpent_nb.robots.mujoco_sim.render import gl_backend

MUJOCO_VERSION = "3.3.0"


def version_problem() -> str | None:
    """Return a message if the installed MuJoCo is not the pinned version, or else None."""
    found = version("mujoco")
    if found == MUJOCO_VERSION:
        return None
    return (
        f"MuJoCo {found} is installed, but only {MUJOCO_VERSION} matches LIBERO's pixels and "
        f"physics. Run `pip install mujoco=={MUJOCO_VERSION}`."
    )


def _keep_numba_working() -> None:
    """Override the settings under which numba can't compile the physics step."""
    ignored = {}
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0"):
        ignored["NUMBA_DISABLE_JIT"] = 0
    if os.environ.get("NUMBA_NUM_THREADS", "").strip().startswith(("0", "-")):
        ignored["NUMBA_NUM_THREADS"] = 1
    if not ignored:
        return
    warnings.warn(f"Ignoring {' and '.join(ignored)}: the simulator needs numba.", stacklevel=1)
    for name, value in ignored.items():  # In the environment, because numba reads it again later.
        os.environ[name] = str(value)
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


@functools.cache
def prepare() -> None:
    """Select the GL backend, set numba up, and warn of another MuJoCo version. It runs once.

    Raises:
        SetupError: If no OpenGL backend works.
    """
    gl_backend.select()
    _keep_numba_working()
    if problem := version_problem():
        warnings.warn(problem, stacklevel=2)
