"""Store a compiled MuJoCo model in the disk cache, and load it back byte for byte.

Its meshes and textures are stored apart from its skeleton, so that all scenes share them.
"""

from pathlib import Path

import mujoco
import numpy as np

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.threads import map_on_cores
from rpent_nb.robots.mujoco_sim.models import part_cache, parts

Pieces = list[tuple[str, parts.RowCounts]]
"""The cache key of a model's skeleton and then of each part, each with its `row_counts`."""


def scene_key(*inputs: str | bytes) -> str:
    """Return the key for an entry that lists a model's pieces. It changes with their format."""
    sources = sorted([Path(__file__), *Path(parts.__file__).parent.glob("*.py")])
    return f"scene-{content_hash(*inputs, *map(Path.read_bytes, sources))}"


def store(model: mujoco.MjModel, cache: DiskCache) -> Pieces:
    """Write a model to the cache, and return the list of pieces that `load` needs."""
    is_split = parts.can_split(model)
    skeleton = parts.skeleton_of(model) if is_split else model
    file = np.empty(mujoco.mj_sizeModel(skeleton), np.uint8)
    mujoco.mj_saveModel(skeleton, None, file)
    pieces = map_on_cores(
        lambda part: (part_cache.store_part(part, cache), parts.row_counts(part)),
        [{"file": file}, *(parts.split(model) if is_split else ())],
    )
    cache.trim()
    return pieces


def load(pieces: Pieces, cache: DiskCache) -> mujoco.MjModel | None:
    """Return the model that `store` wrote, or None if any piece of it is missing."""
    (skeleton_key, *keys), (_, *counts) = zip(*pieces, strict=True)
    try:
        file = part_cache.load_part(skeleton_key, cache)["file"].tobytes()
        skeleton = mujoco.MjModel.from_binary_path("model.mjb", {"model.mjb": file})
        if not keys:
            return skeleton
        return parts.join(skeleton, counts, lambda index: part_cache.load_part(keys[index], cache))
    except (LookupError, ValueError):
        return None
