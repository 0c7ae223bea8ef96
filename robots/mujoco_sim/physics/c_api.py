"""MuJoCo's C library, for compiled code to call."""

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
inner: Callable[[F], F] = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
"""For what only compiled code calls. The way in from Python is the slowest part to compile."""

llvmlite.binding.load_library_permanently(
    str(next(Path(mujoco.__file__).parent.glob("libmujoco*")))
)


def _external(name: str, *arguments: Any) -> Any:
    """A function of MuJoCo's C library. Unlike a ctypes one, it lets numba cache its callers."""
    return types.ExternalFunction(name, types.void(*arguments))


_P = types.intp
mj_step1 = _external("mj_step1", _P, _P)
mj_actuation = _external("mj_fwdActuation", _P, _P)
mj_acceleration = _external("mj_fwdAcceleration", _P, _P)
mj_constraint = _external("mj_fwdConstraint", _P, _P)
mj_sensors = _external("mj_sensorAcc", _P, _P)
mj_check = _external("mj_checkAcc", _P, _P)
mj_euler = _external("mj_Euler", _P, _P)
mj_full_m = _external("mj_fullM", _P, _P, _P)
mj_jac_site = _external("mj_jacSite", _P, _P, _P, _P, types.intc)


class MjViews(NamedTuple):
    """The addresses of a model and its data, and views of the arrays that the loop touches."""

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
        """Take the views. The caller keeps `model` and `data` alive."""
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
    """`target[:] = source`, which takes numba seconds to compile."""
    for i in range(len(target)):
        target[i] = source[i]
