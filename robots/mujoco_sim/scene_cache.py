"""Build a scene once on a machine, and read it from the cache from then on."""

import dataclasses
import gc
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb._util import heap
from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.serial_executor import SerialExecutor
from rpent_nb.robots.mujoco_sim import model_cache
from rpent_nb.robots.mujoco_sim.scene import Arm, Gripper, Lamp, Scene

_COLLECTIONS: dict[str, type] = {"tuple": tuple, "frozenset": frozenset}


def cached_scene(inputs: str, build: Callable[[], Scene], classes: Iterable[type]) -> Scene:
    """The scene that `build` gives.

    Args:
        inputs: A key that changes whenever the scene would.
        build: Makes it the slow way.
        classes: The dataclasses in its rules. An entry is JSON, and can make nothing else.
    """
    cache = DiskCache()
    known = {kind.__name__: kind for kind in (Arm, Gripper, Lamp, *classes)}
    modules = sorted({__name__, model_cache.__name__, *(k.__module__ for k in known.values())})
    key = content_hash(
        inputs, *(Path(str(sys.modules[name].__file__)).read_bytes() for name in modules)
    )
    if (entry := cache.get(key)) is not None:
        pieces, fields = json.loads(bytes(entry))
        with heap.gc_paused():
            model = _load_and_start_numba(pieces, cache)
        if model is not None:
            return Scene(model=model, **_decode(fields, known))
    scene = build()
    gc.collect()  # A stock environment is full of cycles, and larger than the model.
    if cache.limit:
        fields = {name: value for name, value in vars(scene).items() if name != "model"}
        content = json.dumps([model_cache.store(scene.model, cache), _encode(fields)])
        cache.put([(key, content.encode())])
    heap.malloc_trim()
    return scene


def _load_and_start_numba(pieces: model_cache.Pieces, cache: DiskCache) -> Any:
    """Numba's import and first call take about as long as a model takes to read."""
    reader = SerialExecutor("rpent-loader")
    model = reader.submit(lambda: model_cache.load(pieces, cache))
    try:
        from rpent_nb.robots.mujoco_sim.physics import c_api

        c_api.assign(np.empty(0), np.empty(0))
        return model.result()
    finally:
        reader.close(lambda: None)


def _encode(value: Any) -> Any:
    """A plain value as it is, and anything else as its kind and its content."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        return [kind, [value.dtype.str, value.shape, value.ravel().tolist()]]
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return [kind, {name: _encode(item) for name, item in value.items()}]
    return [kind, list(map(_encode, value))] if kind in _COLLECTIONS else value


def _decode(value: Any, known: Mapping[str, type]) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "ndarray":
        dtype, shape, numbers = content
        return np.array(numbers, dtype).reshape(shape)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_decode(item, known) for item in content)
    fields = {name: _decode(item, known) for name, item in content.items()}
    return fields if kind == "dict" else known[kind](**fields)
