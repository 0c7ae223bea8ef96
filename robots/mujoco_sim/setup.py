"""What any MuJoCo robot needs settled before MuJoCo is imported."""

import functools
import warnings

from rpent_nb._util.versions import version
from rpent_nb.robots.mujoco_sim.render import gl_backend

MUJOCO_VERSION = "3.3.0"


def version_problem() -> str | None:
    """What is wrong with the installed MuJoCo, if anything."""
    found = version("mujoco")
    if found == MUJOCO_VERSION:
        return None
    return (
        f"MuJoCo {found} is installed, but only {MUJOCO_VERSION} matches LIBERO's pixels and "
        f"physics. Run `pip install mujoco=={MUJOCO_VERSION}`."
    )


@functools.cache
def prepare() -> None:
    """Settle the GL backend, and warn of a MuJoCo that gives other results."""
    gl_backend.select()
    if problem := version_problem():
        warnings.warn(problem, stacklevel=2)
