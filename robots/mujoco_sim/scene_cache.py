"""Cache a built `Scene` on disk, so that each machine builds it only once."""

import dataclasses
import gc
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb._util import heap
from rpent_nb._util.disk_cache import DiskCache
from rpent_nb._util.threads import meanwhile
from rpent_nb.env import loading
from rpent_nb.env.scene_inputs import file_stamps
from rpent_nb.robots.mujoco_sim import model_cache
from rpent_nb.robots.mujoco_sim.scene import Arm, Gripper, Lamp, Scene
from rpent_nb.robots.mujoco_sim.warm_up import load_compiled_code

_COLLECTIONS: dict[str, type] = {"tuple": tuple, "frozenset": frozenset}


def cached_scene(inputs: str, build: Callable[[], Scene], classes: Iterable[type]) -> Scene:
    """Return a scene from the disk cache, or build it and store it there.

    Args:
        inputs: A string that changes whenever the scene would, such as a hash of its files and of
            the code that builds it. The source of the modules that define `classes` is added to it.
            The files in `Scene.files` need not be in it: an entry is checked against those.
        build: Builds the scene. It is called only if the cache has no complete entry.
        classes: Every dataclass that occurs in the scene's `rules`, each with a distinct name.
            Their fields may hold numbers, strings, None, arrays, tuples, frozensets, dicts with
            string keys, and each other. An entry is JSON, so loading it can create no other class.

    Returns:
        A scene with a model of its own, which no other call shares.
    """
    cache = DiskCache()
    classes_by_name = {kind.__name__: kind for kind in (Arm, Gripper, Lamp, *classes)}
    modules = sorted({__name__, *(kind.__module__ for kind in classes_by_name.values())})
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in modules)
    key = model_cache.scene_key(inputs, *sources)
    if (entry := cache.get(key)) is not None:
        pieces, encoded, stamps = json.loads(bytes(entry))
        fields = _decode(encoded, classes_by_name)
        if file_stamps(fields["files"]) == stamps:
            with meanwhile(load_compiled_code):
                model = model_cache.load(pieces, cache)
            if model is not None:
                return Scene(model=model, **fields)
    loading.report("reading the task")
    scene = build()
    gc.collect(1)  # A reference environment is full of cycles. Older objects take long to scan.
    if cache.limit:
        fields = {name: value for name, value in vars(scene).items() if name != "model"}
        stamps = file_stamps(scene.files)
        pieces = model_cache.store(scene.model, cache)
        content = json.dumps([pieces, _encode(fields), stamps])
        cache.put([(key, content.encode())])
    heap.malloc_trim()
    return scene


def _encode(value: Any) -> Any:
    """Convert a value to JSON data: a scalar as it is, anything else as `[type name, content]`."""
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


def _decode(value: Any, classes_by_name: Mapping[str, type]) -> Any:
    """Rebuild a value from the output of `_encode`."""
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "ndarray":
        dtype, shape, numbers = content
        return np.array(numbers, dtype).reshape(shape)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_decode(item, classes_by_name) for item in content)
    fields = {name: _decode(item, classes_by_name) for name, item in content.items()}
    return fields if kind == "dict" else classes_by_name[kind](**fields)
