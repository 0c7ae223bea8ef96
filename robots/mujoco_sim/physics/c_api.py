"""Bindings to MuJoCo's C library that numba-compiled code can call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import llvmlite.binding
import mujoco
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats

F = TypeVar("F", bound=Callable[..., Any])

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Decorates a compiled function that Python calls."""
inner: Callable[[F], F] = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
"""Decorates a function that only compiled code calls.

It gets no wrapper for calls from Python, which is the slowest part to compile.
"""

llvmlite.binding.load_library_permanently(
    str(next(Path(mujoco.__file__).parent.glob("libmujoco*")))
)


def _external(name: str, *arguments: Any) -> Any:
    """Declare a function of MuJoCo's C library. Unlike ctypes, this lets numba cache callers."""
    return types.ExternalFunction(name, types.void(*arguments))


_POINTER = types.intp
mj_step1 = _external("mj_step1", _POINTER, _POINTER)
mj_actuation = _external("mj_fwdActuation", _POINTER, _POINTER)
mj_acceleration = _external("mj_fwdAcceleration", _POINTER, _POINTER)
mj_constraint = _external("mj_fwdConstraint", _POINTER, _POINTER)
mj_sensors = _external("mj_sensorAcc", _POINTER, _POINTER)
mj_check = _external("mj_checkAcc", _POINTER, _POINTER)
mj_euler = _external("mj_Euler", _POINTER, _POINTER)
mj_full_m = _external("mj_fullM", _POINTER, _POINTER, _POINTER)
mj_jac_site = _external("mj_jacSite", _POINTER, _POINTER, _POINTER, _POINTER, types.intc)


class MjViews(NamedTuple):
    """The addresses of a model and its data, and views of the arrays that the step uses.

    `full_jacobian`, shape (6, nv), and `full_mass`, shape (nv, nv), are scratch buffers. Every
    other array shares its memory with the `MjData`.
    """

    model: int
    data: int
    qpos: Floats
    qvel: Floats
    ctrl: Floats
    bias: Floats
    sparse_mass: Floats
    site_pos: Floats
    site_mat: Floats
    full_jacobian: Floats
    full_mass: Floats
    warm_start: Floats
    solver_iterations: NDArray[np.int32]
    solver_gradient: Floats

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData) -> Self:
        """Make views of a model and its data. The caller must keep both alive."""
        return cls(
            model=model._address,
            data=data._address,
            qpos=data.qpos,
            qvel=data.qvel,
            ctrl=data.ctrl,
            bias=data.qfrc_bias,
            sparse_mass=data.qM,
            site_pos=data.site_xpos,
            site_mat=data.site_xmat,
            full_jacobian=np.zeros((6, model.nv)),
            full_mass=np.zeros((model.nv, model.nv)),
            warm_start=data.qacc_warmstart,
            solver_iterations=data.solver_niter,
            solver_gradient=data.solver.gradient[:1],
        )


@compiled
def assign(target: Floats, source: Floats) -> None:
    """Copy one vector into another. Numba takes seconds to compile `target[:] = source`."""
    for i in range(len(target)):
        target[i] = source[i]
