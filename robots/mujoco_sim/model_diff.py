"""Notice, undo and redo what a person changes in a model, such as a friction or a colour."""

import contextlib
import ctypes
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb.env.interface import EDIT_PATH, Edits
from rpent_nb.errors import UsageError, short_repr

# Too large to compare at each call. Those that the physics reads are made read-only instead.
_LOCKED, _TEXTURES = ("mesh_", "bvh_", "hfield_"), "tex_"
# The whole numbers that are settings. The rest are addresses and counts, which MuJoCo trusts.
_SETTINGS = re.compile(
    r"^opt\.|(contype|conaffinity|condim|priority|group|limited|active0?|matid|shadow|frame)$"
)
_LOOKS = re.compile(r"^model\.((mat|light|cam)_|\w+_(rgba|matid)\[|(geom|site)_group)")
_NESTED = [
    f"{group}.{name}"
    for group, kind in (("opt", mujoco.MjOption), ("stat", mujoco.MjStatistic))
    for name in dir(kind)
    if not name.startswith("_")
]


def differences(name: str, old: Any, new: Any) -> dict[str, float]:
    """The numbers of an array or a scalar that have changed, by their place."""
    old, new = np.asarray(old), np.asarray(new)
    changed = np.argwhere((old != new) & ((old == old) | (new == new)))
    return {f"{name}{i.tolist() or ''}": new[tuple(i)].item() for i in changed}


def only_looks(places: Iterable[str]) -> bool:
    """Whether these places decide nothing but the pictures."""
    return all(map(_LOOKS.match, places))


class ModelDiffTracker:
    """A model's differences from how it was built.

    Args:
        model: As it was built.
        fixtures: The bodies whose poses are left out, because snapshots hold them.
    """

    def __init__(self, model: mujoco.MjModel, fixtures: NDArray[np.int64]) -> None:
        self._model, self._fixtures = model, fixtures
        self._arrays: dict[str, NDArray[Any]] = {}
        for name in dir(model):
            array = getattr(model, name)
            if isinstance(array, np.ndarray) and array.size and name[0] != "_":
                if name.startswith(_LOCKED):
                    array.flags.writeable = False
                elif not name.startswith(_TEXTURES):
                    self._arrays[name] = array
        scalars = [name for name in _NESTED if np.isscalar(self._field(name))]
        self._arrays |= {name: self._field(name) for name in _NESTED if name not in scalars}
        # The scalars are compared in the C struct, which has them all before the end of `stat`.
        size = model.stat.center.ctypes.data + model.stat.center.nbytes - model._address
        struct = (ctypes.c_char * size).from_address(model._address)
        self._views = [memoryview(struct), *(array.data for array in self._arrays.values())]
        self._built = {name: np.array(self._field(name)) for name in (*self._arrays, *scalars)}
        self._seen = b"".join(self._views)
        self._edits: Edits = {}

    def read(self) -> Edits:
        """The differences now. It takes microseconds unless something has changed."""
        if (seen := b"".join(self._views)) != self._seen:
            for name in ("body_pos", "body_quat"):
                self._built[name][self._fixtures] = self._arrays[name][self._fixtures]
            self._seen, self._edits = seen, {}
            for name, built in self._built.items():
                if np.asarray(now := self._field(name)).tobytes() != built.tobytes():
                    self._edits |= differences(f"model.{name}", built, now)
        return self._edits

    def since(self, edits: Edits) -> dict[str, float]:
        """The writes that lead from `edits` to now. Raises `UsageError` for a forbidden one."""
        now = self.read()
        self._check(now)
        undone = {place: self._as_built(place) for place in edits if place not in now}
        return undone | {place: v for place, v in now.items() if edits.get(place) != v}

    def restore(self, edits: Edits) -> None:
        """Make these the only differences."""
        if edits != self.read():
            self._check(edits)
            self._write(edits)

    @contextlib.contextmanager
    def borrowed(self, edits: Edits) -> Iterator[None]:
        """`restore`, for the length of a block."""
        before = self.read()
        self.restore(edits)
        try:
            yield
        finally:
            if edits != before:
                self._write(before)

    def _field(self, name: str) -> Any:
        return operator.attrgetter(name)(self._model)

    def _locate(self, place: str) -> tuple[str, tuple[int, ...]]:
        if (match := EDIT_PATH.fullmatch(place)) and match["field"] in self._built:
            index = tuple(map(int, re.findall(r"\d+", match["index"] or "")))
            shape = self._built[match["field"]].shape
            if len(index) == len(shape) and all(map(operator.lt, index, shape)):
                return match["field"], index
        raise UsageError(f"The model has no {short_repr(place)}.")

    def _as_built(self, place: str) -> float:
        name, index = self._locate(place)
        return self._built[name][index].item()

    def _check(self, edits: Edits) -> None:
        for place in edits:
            name, _ = self._locate(place)
            if self._built[name].dtype.kind != "f" and not _SETTINGS.search(name):
                raise UsageError(f"{place} is part of the model's structure, which can't change.")

    def _write(self, edits: Edits) -> None:
        for place, value in {**{p: self._as_built(p) for p in self.read()}, **edits}.items():
            name, index = self._locate(place)
            if index:
                self._arrays[name][index] = value
            else:
                group, _, scalar = name.partition(".")
                setattr(self._field(group), scalar, value)
