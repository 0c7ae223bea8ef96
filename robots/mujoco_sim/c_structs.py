"""MuJoCo's C structs as ctypes sees them, for the fields that its Python bindings protect."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Mapping
from typing import Any

_SCALARS = {
    "char": ctypes.c_byte,
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "mjtByte": ctypes.c_ubyte,
    "mjtNum": ctypes.c_double,
    "mjtSize": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
}


@functools.cache
def fields_of(struct: str) -> dict[str, Any]:
    """Return MuJoCo's own description of each field of a struct, such as `mjModel`, by name."""
    from mujoco.introspect import structs

    return {field.name: field for field in structs.STRUCTS[struct].fields}


@functools.cache
def struct_type(struct: str) -> Any:
    """Return the `ctypes.Structure` of one of MuJoCo's structs. Its pointers are integers."""
    return _structure(list(fields_of(struct).values()))


@contextlib.contextmanager
def overridden(struct: Any, values: Mapping[str, Any]) -> Iterator[None]:
    """Give some fields of a struct other values inside a `with` block."""
    originals = {name: getattr(struct, name) for name in values}
    try:
        for name, value in values.items():
            setattr(struct, name, value)
        yield
    finally:
        for name, value in originals.items():
            setattr(struct, name, value)


def _structure(fields: list[Any]) -> Any:
    members = [(field.name, _c_type(field.type)) for field in fields]
    return type("Struct", (ctypes.Structure,), {"_fields_": members})


def _c_type(declared: Any) -> Any:
    if hasattr(declared, "fields"):
        return _structure(declared.fields)
    if hasattr(declared, "extents"):
        array = _c_type(declared.inner_type)
        for extent in reversed(declared.extents):
            array *= extent
        return array
    if hasattr(declared, "inner_type"):
        return ctypes.c_void_p
    return _SCALARS.get(declared.name) or struct_type(declared.name)
