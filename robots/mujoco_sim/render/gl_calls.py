"""The few OpenGL calls that MuJoCo has no function for. They act on the current context."""

import ctypes
import importlib
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats

# Constants of the OpenGL headers.
_COMPILE = 0x1300
_LINEAR_MIPMAP_NEAREST = 0x2701
_RENDERER = 0x1F01
_SAMPLE_POSITION = 0x8E50
_TEXTURE_2D = 0x0DE1
_TEXTURE_MIN_FILTER = 0x2801


def is_software() -> bool:
    """Return whether Mesa's llvmpipe draws, on the CPU."""
    get_string = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_uint)(("glGetString", _library()))
    return (get_string(_RENDERER) or b"").startswith(b"llvmpipe")


def use_nearest_mipmap(texture: int) -> None:
    """Make a texture sample one mipmap level, not a blend of two."""
    _library().glBindTexture(_TEXTURE_2D, texture)
    _library().glTexParameteri(_TEXTURE_2D, _TEXTURE_MIN_FILTER, _LINEAR_MIPMAP_NEAREST)


def display_list(command: str) -> int:
    """Return the name of a new display list, which runs one command that has no arguments."""
    library = _library()
    name = library.glGenLists(1)
    library.glNewList(name, _COMPILE)
    getattr(library, command)()
    library.glEndList()
    return int(name)


def sample_positions(count: int) -> Floats:
    """Return where the bound buffer samples a pixel, from its lower left corner. Shape (s, 2).

    Args:
        count: Its number of samples, or 0 without multisampling.
    """
    positions = np.full((max(count, 1), 2), 0.5, np.float32)
    for index in range(count):
        address = ctypes.c_void_p(positions[index].ctypes.data)
        _library().glGetMultisamplefv(_SAMPLE_POSITION, index, address)
    return positions.astype(np.float64)


def _library() -> Any:
    # The C library is called directly, because `OpenGL.GL` is slow to import.
    return importlib.import_module("OpenGL.platform").PLATFORM.GL
