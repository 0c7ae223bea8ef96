"""The attributes of a `ToolResult`: the keys of its data, and PyRUA-Lean's names for them."""

from collections.abc import Callable, Mapping
from typing import Any

Values = Mapping[str, Any]


def _world_xyz(data: Values) -> tuple[float, ...] | None:
    if data.get("found") is False:
        return None
    return tuple(data["median_xyz" if "median_xyz" in data else "xyz"])


def _center_xyz(data: Values) -> tuple[float, ...]:
    (low_x, low_y, _), (high_x, high_y, _) = data["min_xyz"], data["max_xyz"]
    return round((low_x + high_x) / 2, 4), round((low_y + high_y) / 2, 4), data["median_xyz"][2]


def _terminated(data: Values) -> bool | None:
    """Return `success`. A motion's result has none if it is hidden, which gives None."""
    return data.get("success") if "steps" in data or "hand_xyz" in data else data["success"]


def _of_motion(test: Callable[[Values], bool]) -> Callable[[Values], bool]:
    def read(data: Values) -> bool:
        if "steps" not in data:
            raise KeyError("steps")
        return test(data)

    return read


def _of_search(key: str) -> Callable[[Values], Any]:
    return lambda data: None if data.get("found") is False else data[key]


# Each raises `KeyError` for a result that it does not apply to.
_FROM_DATA: dict[str, Callable[[Values], Any]] = {
    "reached": lambda data: data["arrived"],
    "steps_used": lambda data: data["steps"],
    "terminated": _terminated,
    "truncated": _of_motion(lambda data: data.get("stopped_by") == "episode_steps"),
    "stuck": _of_motion(lambda data: data.get("stopped_by") == "stalled"),
    "final_eef_pos": lambda data: tuple(data["hand_xyz"]),
    "final_dist_m": lambda data: data["error_m"],
    "final_err": lambda data: data["error_rad"],
    "final_pitch": lambda data: data["pitch"],
    "final_gripper_opening": lambda data: data["opening"],
    "gripper_opening": lambda data: data["opening"],
    "gripper_qpos": lambda data: (data["opening"] / 2, -data["opening"] / 2),
    "gripper_q0": lambda data: data["opening"] / 2,
    "world_xyz": _world_xyz,
    "center_xyz": _center_xyz,
    "n_valid": lambda data: data["pixels"],
    "score": _of_search("score"),
    "box": _of_search("box"),
}
_FROM_ARGUMENTS: dict[str, Callable[[Values], Any]] = {
    "target_xyz": lambda given: tuple(given["xyz"]),
    "target_xy": lambda given: tuple(given["xy"][:2]),
    "pixel": lambda given: (int(given["row"]), int(given["col"])),
    "max_steps": lambda given: given["max_steps"],
    "max_chunks": lambda given: given["max_chunks"],
    "camera": lambda given: given["camera"],
}


def attributes(data: Values, arguments: Values) -> dict[str, Any]:
    """Return all that a result offers as attributes. A key of its data wins over a derived name.

    Args:
        data: The result's data.
        arguments: The call's arguments, with their defaults, if they are known.
    """
    found = {}
    for source, readers in ((arguments, _FROM_ARGUMENTS), (data, _FROM_DATA)):
        for name, read in readers.items():
            try:
                found[name] = read(source)
            except (LookupError, TypeError, ValueError):  # A user's tool may use a key in any way.
                continue
    return found | {str(key): value for key, value in data.items()}
