"""Copy a MuJoCo model with arrays of other lengths, for which MuJoCo has no function."""

import copy
import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import mujoco
from numpy.typing import NDArray

_ALIGNMENT_BYTES = 64  # Each array of a model starts at a multiple of this.
_C_TYPES = {"int": ctypes.c_int, "size_t": ctypes.c_size_t}


def with_arrays(model: mujoco.MjModel, arrays: Mapping[str, NDArray[Any]]) -> mujoco.MjModel:
    """Return a copy of a model in which some arrays are replaced by longer or shorter ones.

    The model's C struct is pointed at the new arrays while MuJoCo copies it, so no other thread
    may be using the model.

    Args:
        model: The model to copy.
        arrays: The new arrays by name, contiguous and of the model's own types. All the arrays
            that share a size field, such as `nmeshface`, must be given, and be equally long.
    """
    struct = _struct_type().from_address(model._address)
    original = bytes(struct)
    last_array, _ = struct._fields_[-1][:2]
    changes = {"nbuffer": model.nbuffer}
    for name, array in arrays.items():
        sizes = [memoryview(getattr(model, name)).nbytes, array.nbytes]
        if name != last_array:
            sizes = [size + -size % _ALIGNMENT_BYTES for size in sizes]
        changes["nbuffer"] += sizes[1] - sizes[0]
        changes[size_field(name)] = len(array)
        changes[name] = array.ctypes.data
    try:
        for name, value in changes.items():
            setattr(struct, name, value)
        return copy.copy(model)
    finally:
        ctypes.memmove(model._address, original, len(original))


def size_field(array: str) -> str:
    """Return the name of the field that holds an array's length: `nmeshface` for `mesh_face`."""
    return str(_fields()[array].array_extent[0])


@functools.cache
def _fields() -> dict[str, Any]:
    from mujoco.introspect import structs

    return {field.name: field for field in structs.STRUCTS["mjModel"].fields}


@functools.cache
def _struct_type() -> type[ctypes.Structure]:
    """Describe `mjModel`: its sizes, then its options as opaque bytes, then its pointers."""
    empty = mujoco.MjModel.from_xml_string("<mujoco/>")
    types = {name: str(field.type) for name, field in _fields().items()}
    sizes: list[Any] = [(name, _C_TYPES[kind]) for name, kind in types.items() if kind in _C_TYPES]
    pointers = [(name, ctypes.c_void_p) for name, kind in types.items() if "*" in kind]
    options_start = ctypes.sizeof(type("Sizes", (ctypes.Structure,), {"_fields_": sizes}))
    options_end = empty.stat.center.ctypes.data + empty.stat.center.nbytes - empty._address
    options = ("options", ctypes.c_char * (options_end - options_start))
    return type("Model", (ctypes.Structure,), {"_fields_": [*sizes, options, *pointers]})
