"""Give a MuJoCo model arrays of other lengths, for which MuJoCo has no function."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import mujoco
from numpy.typing import NDArray

from rpent_nb.robots.mujoco_sim.c_structs import fields_of, overridden, struct_type

Arrays = Mapping[str, NDArray[Any]]
"""Arrays by their names in a model. They are contiguous, and of the model's own types."""

_ALIGNMENT_BYTES = 64  # Each array of a model starts at a multiple of this.


def with_arrays(model: mujoco.MjModel, arrays: Arrays) -> mujoco.MjModel:
    """Return a copy of a model in which some arrays are replaced by longer or shorter ones.

    Args:
        model: The model to copy. No other thread may be using it.
        arrays: The new arrays. All those that share a size field, such as `nmeshface`, must be
            given, and be equally long.
    """
    with pointed_at(model, arrays):
        return copy.copy(model)


@contextlib.contextmanager
def pointed_at(model: mujoco.MjModel, arrays: Arrays) -> Iterator[None]:
    """Make MuJoCo's C functions find other arrays in a model, inside a `with` block."""
    *_, last_array = fields_of("mjModel")
    changes = {"nbuffer": model.nbuffer}
    for name, array in arrays.items():
        sizes = [memoryview(getattr(model, name)).nbytes, array.nbytes]
        if name != last_array:
            sizes = [size + -size % _ALIGNMENT_BYTES for size in sizes]
        changes["nbuffer"] += sizes[1] - sizes[0]
        changes[size_field(name)] = len(array)
        changes[name] = array.ctypes.data
    with overridden(struct_type("mjModel").from_address(model._address), changes):
        yield


def size_field(array: str) -> str:
    """Return the name of the field that holds an array's length: `nmeshface` for `mesh_face`."""
    return str(fields_of("mjModel")[array].array_extent[0])
