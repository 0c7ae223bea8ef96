"""Take a compiled model apart into its meshes, its textures and a small rest, and join them again.

A model is up to 300 MB, nearly all of it meshes and textures that other scenes have too. A *part*
is one of those: its rows of each of the model's arrays, with addresses that count from its own
first row. So a part is the same in every model that has it. The *skeleton* is the model without
those rows.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.threads import map_on_cores
from rpent_nb.robots.mujoco_sim.models.resizing import size_field, with_arrays
from rpent_nb.robots.mujoco_sim.setup import MUJOCO_VERSION

Part = dict[str, NDArray[Any]]
"""A mesh's or a texture's rows of the model's arrays, by the arrays' names."""
RowCounts = Mapping[str, int]
"""How many rows a part has of each array."""

# Each array of addresses, with an array that they point into. -1 means that there are no rows.
_ADDRESSES = {
    "mesh_vertadr": "mesh_vert",
    "mesh_normaladr": "mesh_normal",
    "mesh_texcoordadr": "mesh_texcoord",
    "mesh_faceadr": "mesh_face",
    "mesh_graphadr": "mesh_graph",
    "mesh_bvhadr": "bvh_aabb",
    "mesh_polyadr": "mesh_polynormal",
    "mesh_polyvertadr": "mesh_polyvert",
    "mesh_polymapadr": "mesh_polymap",
    "tex_adr": "tex_data",
}
_PATH_ADDRESSES = ("mesh_pathadr", "tex_pathadr")  # These stay in the skeleton, with the paths.


def can_split(model: mujoco.MjModel) -> bool:
    """Return whether a model is laid out as this module expects."""
    return mujoco.__version__ == MUJOCO_VERSION and not model.nflex


def split(model: mujoco.MjModel) -> Iterator[Part]:
    """Yield a model's meshes and then its textures. Most of their arrays are views of its own."""
    starts = _first_rows(model)
    for mesh in range(model.nmesh):
        yield _cut(model, _arrays("mesh_", "bvh_"), starts, _mesh_sizes(model, mesh))
    for texture in range(model.ntex):
        size = int(model.tex_width[texture] * model.tex_height[texture])
        sizes = {"ntex": 1, "ntexdata": size * int(model.tex_nchannel[texture])}
        yield _cut(model, _arrays("tex_"), starts, sizes)


def skeleton_of(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy of a model whose meshes and textures are all empty."""
    starts = _first_rows(model)
    skeleton = with_arrays(
        model, {name: getattr(model, name)[: starts[size_field(name)]] for name in _long_arrays()}
    )
    for name in {*_arrays("mesh_", "tex_")} - {*_long_arrays()}:
        getattr(skeleton, name)[:] = 0
    skeleton.mesh_graphadr[:] = -1
    return skeleton


def join(
    skeleton: mujoco.MjModel, counts: Sequence[RowCounts], get: Callable[[int], Part]
) -> mujoco.MjModel:
    """Return the model that has a skeleton and parts, byte for byte as MuJoCo compiles it.

    Args:
        skeleton: The model from `skeleton_of`.
        counts: The `row_counts` of each part, in the order of `split`.
        get: Returns a part by its place in that order. It is called once for each, on several
            threads, so that the parts need not all be in memory at once.
    """
    ends = Counter({name: len(getattr(skeleton, name)) for name in _long_arrays()})
    starts = []
    for rows in counts:
        starts.append(ends.copy())
        ends.update(rows)
    arrays = {}
    for name in _long_arrays():
        own = getattr(skeleton, name)
        arrays[name] = np.zeros((ends[name], *own.shape[1:]), own.dtype)
        arrays[name][: len(own)] = own
    model = with_arrays(skeleton, arrays)
    del arrays

    def paste(index: int) -> None:
        start = starts[index]
        for name, rows in get(index).items():
            pasted = getattr(model, name)[start[name] :][: len(rows)]
            pasted[:] = rows
            if name in _ADDRESSES:
                np.add(pasted, start[_ADDRESSES[name]], out=pasted, where=pasted >= 0)

    largest_first = sorted(range(len(counts)), key=lambda index: -sum(counts[index].values()))
    map_on_cores(paste, largest_first)
    return model


def row_counts(part: Part) -> RowCounts:
    """Return how many rows a part has of each array."""
    return {name: len(rows) for name, rows in part.items()}


@functools.cache
def _arrays(*prefixes: str) -> tuple[str, ...]:
    """Return the names of the parts' arrays that have one of these prefixes."""
    names = (name for name in dir(mujoco.MjModel) if name.startswith(prefixes))
    return tuple(name for name in names if name not in _PATH_ADDRESSES)


def _long_arrays() -> list[str]:
    """Return the arrays in which a part may have any number of rows, and not just one."""
    names = _arrays("mesh_", "bvh_", "tex_")
    return [name for name in names if size_field(name) not in ("nmesh", "ntex")]


def _first_rows(model: mujoco.MjModel) -> Counter[str]:
    """Return where the first part begins, by size field. The bodies' bounding boxes come first."""
    return Counter(dict.fromkeys(("nbvh", "nbvhstatic"), int(model.body_bvhnum.sum())))


def _mesh_sizes(model: mujoco.MjModel, mesh: int) -> dict[str, int]:
    """Return a mesh's share of each size field."""
    kinds = ("vert", "normal", "texcoord", "face", "poly")
    sizes = {f"nmesh{kind}": getattr(model, f"mesh_{kind}num")[mesh] for kind in kinds}
    polygons = model.mesh_polyvertnum[model.mesh_polyadr[mesh] :][: sizes["nmeshpoly"]]
    vertices = model.mesh_polymapnum[model.mesh_vertadr[mesh] :][: sizes["nmeshvert"]]
    sizes |= {"nmesh": 1, "nmeshpolyvert": polygons.sum(), "nmeshpolymap": vertices.sum()}
    sizes["nbvh"] = sizes["nbvhstatic"] = model.mesh_bvhnum[mesh]
    sizes["nmeshgraph"] = 0
    if (graph := model.mesh_graphadr[mesh]) >= 0:
        hull_vertices, hull_faces = model.mesh_graph[graph : graph + 2]
        sizes["nmeshgraph"] = 2 + 3 * hull_vertices + 6 * hull_faces
    return {field: int(size) for field, size in sizes.items()}


def _cut(
    model: mujoco.MjModel, names: Sequence[str], starts: Counter[str], sizes: Mapping[str, int]
) -> Part:
    """Return the part that begins at `starts`, and move those on to its end."""
    part = {}
    for name in names:
        field = size_field(name)
        rows = getattr(model, name)[starts[field] :][: sizes[field]]
        if name in _ADDRESSES:
            rows = np.where(rows >= 0, rows - starts[size_field(_ADDRESSES[name])], rows)
        part[name] = rows
    starts.update(sizes)
    return part
