"""Choose an OpenGL backend that works on this machine, headless and off the main thread."""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from ctypes import c_uint
from typing import Any

from rpent_nb.errors import SetupError, format_error, short_repr
from rpent_nb.robots.mujoco_sim.render import triton_import

INSTALL_HINT = (
    "Install it with `sudo apt install libegl1 libgl1 libgl1-mesa-dri libglib2.0-0` "
    "(Debian, Ubuntu) or `sudo dnf install mesa-libEGL mesa-libGL mesa-dri-drivers` (Fedora)."
)
_DEVICE_VARIABLE = "MUJOCO_EGL_DEVICE_ID"
_MAX_DEVICES = 64
_Pointer = ctypes.c_void_p
# Constants of the EGL headers.
_EGL_PLATFORM_DEVICE = 0x313F
_EGL_CUDA_DEVICE = 0x323A


def _egl_function(name: str, returns: Any, *arguments: Any) -> Any:
    """Return an EGL function, or None if the driver lacks it. Raises `OSError` without EGL."""
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetProcAddress.restype = _Pointer
    address = egl.eglGetProcAddress(name.encode())
    return ctypes.CFUNCTYPE(returns, *arguments)(address) if address else None


def _egl_devices() -> list[int]:
    """Return the handles of EGL's devices, in the order in which MuJoCo numbers them."""
    devices, count = (_Pointer * _MAX_DEVICES)(), ctypes.c_int()
    if query := _egl_function("eglQueryDevicesEXT", c_uint, ctypes.c_int, _Pointer, _Pointer):
        query(len(devices), devices, ctypes.byref(count))
    return [handle or 0 for handle in devices[: count.value]]


def _has_egl() -> bool:
    display = _egl_function("eglGetPlatformDisplayEXT", _Pointer, c_uint, _Pointer, _Pointer)
    initialize = ctypes.CDLL("libEGL.so.1").eglInitialize
    return bool(display) and any(
        initialize(_Pointer(display(_EGL_PLATFORM_DEVICE, device, None)), None, None)
        for device in _egl_devices()
    )


def _cuda_devices() -> dict[int, int]:
    """Return each NVIDIA GPU's number in EGL, by its number in CUDA. The two orders may differ."""
    found = {}
    with contextlib.suppress(OSError):
        query = _egl_function("eglQueryDeviceAttribEXT", c_uint, _Pointer, ctypes.c_int, _Pointer)
        for position, device in enumerate(_egl_devices() if query else ()):
            number = ctypes.c_ssize_t()
            if query(device, _EGL_CUDA_DEVICE, ctypes.byref(number)):
                found[number.value] = position
    return found


@functools.cache
def choose_gpu(index: int) -> None:
    """Have `select` render on the GPU with a CUDA number, or else warn once that it won't."""
    devices = _cuda_devices()
    if index not in devices:
        numbers = ", ".join(map(str, sorted(devices)))
        problem = f"the GPUs here are {numbers}" if devices else "EGL finds no NVIDIA GPU here"
    elif os.environ.get("MUJOCO_GL", "").strip().lower() == "osmesa":
        problem = "MUJOCO_GL is osmesa, which uses none"
    elif select.cache_info().currsize and os.environ.get(_DEVICE_VARIABLE, "0") != str(
        devices[index]
    ):
        problem = "this process has chosen its device already"
    else:
        os.environ[_DEVICE_VARIABLE] = str(devices[index])
        return
    warnings.warn(f"Not rendering on GPU {index}: {problem}. Going on without it.", stacklevel=1)


def _has_osmesa() -> bool:
    return hasattr(ctypes.CDLL("libOSMesa.so.8"), "OSMesaCreateContextExt")


# PyOpenGL binds the process to a platform when it is imported, so a backend can't be tried
# through it: these probes go to the libraries directly.
_PROBES: dict[str, Callable[[], bool]] = {"egl": _has_egl, "osmesa": _has_osmesa}


def _first_working() -> str:
    if sys.platform == "darwin":
        return "cgl"
    preferred = os.environ.get("MUJOCO_GL", "").strip().lower()
    for name in sorted(_PROBES, key=lambda name: name != preferred):
        try:
            if _PROBES[name]():
                return name
        except OSError:
            continue
    raise SetupError(f"No OpenGL backend works here (tried EGL and OSMesa). {INSTALL_HINT}")


@functools.cache
def select() -> str:
    """Select the GL backend for this process. Call it before importing MuJoCo.

    The backend that `MUJOCO_GL` names is tried first, and that variable is set to the result.

    Returns:
        "egl", "osmesa" or, on macOS, "cgl".

    Raises:
        SetupError: If no backend works.
    """
    name = _first_working()
    os.environ["MUJOCO_GL"] = name
    if name != "cgl":
        os.environ["PYOPENGL_PLATFORM"] = name
        triton_import.protect()
    try:
        _open_display(name)
    except Exception as error:  # PyOpenGL reports a broken driver with almost any type.
        raise SetupError(f"OpenGL ({name}) fails: {format_error(error)}. {INSTALL_HINT}") from error
    return name


@contextlib.contextmanager
def any_device() -> Iterator[None]:
    """Hide the variable that chooses an EGL device, inside a `with` block."""
    chosen = os.environ.pop(_DEVICE_VARIABLE, None)
    try:
        yield
    finally:
        if chosen is not None:
            os.environ[_DEVICE_VARIABLE] = chosen


def _open_display(name: str) -> None:
    """Make the first context. With EGL, that fixes the device on which all later ones are made."""
    if name != "egl" or _DEVICE_VARIABLE not in os.environ or _is_device_working():
        _context(name).free()
        return
    with any_device():
        _context(name).free()
    warnings.warn(
        f"Ignoring {_DEVICE_VARIABLE}={short_repr(os.environ[_DEVICE_VARIABLE])}, which is no "
        "working device here. Drawing on the first that works.",
        stacklevel=1,
    )


def _is_device_working() -> bool:
    # Not by making a context: one that fails prints an error when it is garbage-collected.
    egl = importlib.import_module("mujoco.egl")
    try:
        return bool(egl.create_initialized_egl_device_display() != egl.EGL.EGL_NO_DISPLAY)
    except (ValueError, RuntimeError):
        return False


def _context(name: str) -> Any:
    # `mujoco.GLContext` won't do, because its backend was fixed when MuJoCo was first imported.
    # Drawing goes to MuJoCo's own offscreen buffer, so the size here does not matter.
    return importlib.import_module(f"mujoco.{name}").GLContext(16, 16)


def make_context() -> Any:
    """Create a GL context, which only the calling thread may use."""
    return _context(select())
