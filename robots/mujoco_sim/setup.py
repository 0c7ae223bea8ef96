"""Setup that must run before MuJoCo is imported: the GL backend and the version check."""

import functools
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


@functools.cache
def prepare() -> None:
    """Select the GL backend, and warn if MuJoCo is not the pinned version. It runs only once.

    Raises:
        SetupError: If no OpenGL backend works.
    """
    gl_backend.select()
    if problem := version_problem():
        warnings.warn(problem, stacklevel=2)
