"""Choose an OpenGL backend that works here, with no screen and off the main thread."""

import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from rpent_nb.errors import SetupError, format_error

INSTALL_HINT = (
    "Install it with `sudo apt install libegl1 libgl1 libgl1-mesa-dri libglib2.0-0` "
    "(Debian, Ubuntu) or `sudo dnf install mesa-libEGL mesa-libGL mesa-dri-drivers` (Fedora)."
)
_EGL_PLATFORM_DEVICE = 0x313F
_TEXTURE_2D, _MIN_FILTER, _LINEAR_MIPMAP_NEAREST = 0x0DE1, 0x2801, 0x2701


def _has_egl() -> bool:
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetProcAddress.restype = pointer = ctypes.c_void_p
    query = egl.eglGetProcAddress(b"eglQueryDevicesEXT")
    display = egl.eglGetProcAddress(b"eglGetPlatformDisplayEXT")
    if not (query and display):
        return False
    query = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, pointer, pointer)(query)
    display = ctypes.CFUNCTYPE(pointer, ctypes.c_uint, pointer, pointer)(display)
    devices, count = (pointer * 16)(), ctypes.c_int()
    query(len(devices), devices, ctypes.byref(count))
    return any(
        egl.eglInitialize(pointer(display(_EGL_PLATFORM_DEVICE, device, None)), None, None)
        for device in devices[: count.value]
    )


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
    """Settle the backend for this process and return its name. Call it before importing MuJoCo."""
    name = _first_working()
    os.environ["MUJOCO_GL"] = name
    if name != "cgl":
        os.environ["PYOPENGL_PLATFORM"] = name
    try:
        _context(name).free()
    except Exception as error:  # PyOpenGL reports a broken driver with almost any type.
        raise SetupError(f"OpenGL ({name}) fails: {format_error(error)}. {INSTALL_HINT}") from error
    return name


def _context(name: str) -> Any:
    # Not `mujoco.GLContext`: that is fixed by whoever imported MuJoCo first. Drawing goes to
    # MuJoCo's own offscreen buffer, so the size here does not matter.
    return importlib.import_module(f"mujoco.{name}").GLContext(16, 16)


def make_context() -> Any:
    """A new GL context, for the calling thread alone."""
    return _context(select())


def use_nearest_mipmap(texture: int) -> None:
    """Set a texture's filter, in the current context."""
    # The bare library, because `OpenGL.GL` is slow to import.
    library = importlib.import_module("OpenGL.platform").PLATFORM.GL
    library.glBindTexture(_TEXTURE_2D, texture)
    library.glTexParameteri(_TEXTURE_2D, _MIN_FILTER, _LINEAR_MIPMAP_NEAREST)
