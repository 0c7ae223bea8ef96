"""Bindings to MuJoCo's C library that numba-compiled code can call."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import llvmlite.binding as llvm
import mujoco
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.error_trap import ErrorTrap, trapped
from rpent_nb.robots.mujoco_sim.physics.failures import fatal_warning_counts

F = TypeVar("F", bound=Callable[..., Any])

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Decorates a compiled function that Python calls."""
inner: Callable[[F], F] = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
"""Decorates a function that only compiled code calls.

It gets no wrapper for calls from Python, which is the slowest part to compile.
"""


def _external(name: str, *arguments: Any) -> Any:
    """Declare a function of MuJoCo's C library. Unlike ctypes, this lets numba cache callers."""
    return types.ExternalFunction(name, types.void(*arguments))


_POINTER = types.intp
mj_step1, mj_actuation, mj_acceleration, mj_constraint, mj_sensors, mj_check, mj_euler = trapped(
    "mj_step1",
    "mj_fwdActuation",
    "mj_fwdAcceleration",
    "mj_fwdConstraint",
    "mj_sensorAcc",
    "mj_checkAcc",
    "mj_Euler",
)
# These two only copy and multiply, and have no error to report.
mj_full_m = _external("mj_fullM", _POINTER, _POINTER, _POINTER)
mj_jac_site = _external("mj_jacSite", _POINTER, _POINTER, _POINTER, _POINTER, types.intc)


def copy_data_into(target: mujoco.MjData, model: mujoco.MjModel, source: mujoco.MjData) -> None:
    """Call `mj_copyData`, which MuJoCo's Python bindings lack. Views of `target` stay valid."""
    signature = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 4)
    copy = signature(llvm.address_of_symbol("mj_copyData"))
    copy(target._address, model._address, source._address)


class MjViews(NamedTuple):
    """The addresses of a model, its data and an error trap, and views of the step's arrays.

    `full_jacobian`, shape (6, nv), and `full_mass`, shape (nv, nv), are scratch buffers. Every
    other array shares its memory with the `MjData`.
    """

    model: int
    data: int
    trap: int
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
    fatal_warnings: NDArray[np.int32]

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData, trap: ErrorTrap) -> Self:
        """Make views of a model and its data. The caller must keep all three arguments alive."""
        return cls(
            model=model._address,
            data=data._address,
            trap=trap.address,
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
            fatal_warnings=fatal_warning_counts(data),
        )


@compiled
def assign(target: Floats, source: Floats) -> None:
    """Copy one vector into another. Numba takes seconds to compile `target[:] = source`."""
    for i in range(len(target)):
        target[i] = source[i]
