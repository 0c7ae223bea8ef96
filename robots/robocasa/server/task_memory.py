"""What RoboCasa's tasks and appliances remember outside MuJoCo's data.

A microwave keeps whether it is on in a Python attribute, a task may count steps, and a stove shows
its flames by writing to the model. A rewind must undo all of these. Each class here reports how
they differ from the start of the episode, as JSON values, and can put such a difference back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

_MODEL_FIELDS = (
    *("site_rgba", "site_size", "site_pos", "geom_rgba", "geom_size", "geom_pos"),
    *("geom_contype", "geom_conaffinity", "body_pos", "body_quat", "mat_rgba"),
)
# Containers with such names describe the model or the set-up. They are large, and never change.
_FIXED_ENDINGS = (
    *("geoms", "sites", "bodies", "joints", "_joint_names", "_joint_infos", "_ids"),
    *("_configs", "_config", "_placement", "_obs_cache"),
)
_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set)}
_ABSENT = object()


class ModelChanges:
    """Tracks the numbers of a `mujoco.MjModel` that RoboCasa writes to as it steps."""

    def __init__(self, model: Any) -> None:
        self._arrays = {name: getattr(model, name) for name in _MODEL_FIELDS}
        self._originals = {name: array.copy() for name, array in self._arrays.items()}

    def read(self) -> list[list[Any]]:
        """Return the field, the index and the value of each number that has changed."""
        return [
            [name, index.tolist(), array[tuple(index)].item()]
            for name, array in self._arrays.items()
            if array.tobytes() != self._originals[name].tobytes()
            for index in np.argwhere(array != self._originals[name])
        ]

    def restore(self, changes: list[list[Any]]) -> None:
        """Leave the model with exactly the changes that `read` returned."""
        for name, array in self._arrays.items():
            array[:] = self._originals[name]
        for name, index, value in changes:
            self._arrays[name][tuple(index)] = value


class AttributeChanges:
    """Tracks the attributes of some objects that hold numbers, text, arrays or containers of those.

    Args:
        holders: The objects, by name.
    """

    def __init__(self, holders: Mapping[str, Any]) -> None:
        self._attributes = {name: vars(holder) for name, holder in holders.items()}
        self._originals = {name: dict(found) for name, found in self._attributes.items()}
        # A container may change in place, so its content is kept too.
        self._contents: dict[tuple[str, str], Any] = {}
        for holder, attributes in self._attributes.items():
            for name, value in attributes.items():
                if not isinstance(value, _SCALARS) and not name.endswith(_FIXED_ENDINGS):
                    with contextlib.suppress(TypeError):
                        self._contents[holder, name] = _encode(value)

    def read(self) -> list[list[Any]]:
        """Return the holder, the name and the encoded value of each attribute that has changed."""
        suspects = dict.fromkeys(self._contents)
        for holder, attributes in self._attributes.items():
            originals = self._originals[holder]
            for name, value in attributes.items():
                if value is not originals.get(name, _ABSENT):
                    suspects[holder, name] = None
        changes = []
        for holder, name in sorted(suspects):
            with contextlib.suppress(TypeError):
                encoded = _encode(self._attributes[holder].get(name, _ABSENT))
                original = self._originals[holder].get(name, _ABSENT)
                if encoded != self._contents.get((holder, name), _scalar(original)):
                    changes.append([holder, name, encoded])
        return changes

    def restore(self, changes: list[list[Any]]) -> None:
        """Leave the objects with exactly the changes that `read` returned."""
        for holder, name, _ in self.read():
            if (holder, name) in self._contents:
                self._attributes[holder][name] = _decode(self._contents[holder, name])
            elif name in self._originals[holder]:
                self._attributes[holder][name] = self._originals[holder][name]
            else:
                del self._attributes[holder][name]
        for holder, name, encoded in changes:
            self._attributes[holder][name] = _decode(encoded)


def _scalar(value: Any) -> Any:
    return value if isinstance(value, _SCALARS) else _ABSENT


def _encode(value: Any) -> Any:
    """Return a value as JSON: a scalar as it is, and anything else as `[kind, content]`.

    Raises:
        TypeError: If it is, or holds, any other kind of object.
    """
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf":
        return [
            "array" if isinstance(value, np.ndarray) else "number",
            value.dtype.str,
            value.tolist(),
        ]
    if type(value) is dict:
        return ["dict", [[_encode(key), _encode(item)] for key, item in value.items()]]
    if type(value) in _SEQUENCES.values():
        return [type(value).__name__, [_encode(item) for item in value]]
    raise TypeError(type(value).__name__)


def _decode(encoded: Any) -> Any:
    if not isinstance(encoded, list):
        return encoded
    kind, content = encoded[0], encoded[-1]
    if kind in ("array", "number"):
        array = np.array(content, encoded[1])
        return array if kind == "array" else array[()]
    if kind == "dict":
        return {_decode(key): _decode(item) for key, item in content}
    return _SEQUENCES[kind](map(_decode, content))
