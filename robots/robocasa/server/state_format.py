"""The layout of a kitchen's state, for both processes.

A state holds MuJoCo's part, what the controllers carry between steps, the extras, RoboCasa's
verdict and the last gripper command. The extras are what `task_memory` reads.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

import mujoco
import numpy as np

MUJOCO_PART = sum(
    int(getattr(mujoco.mjtState, f"mjSTATE_{name}"))
    for name in ("TIME", "QPOS", "QVEL", "ACT", "WARMSTART", "CTRL")
)
"""The fields of `MjData` with which a state begins. RoboCasa uses no other."""
VERDICT = -2
"""The place of the verdict, which is 0 or 1."""
EXTRAS_SIZE = 400
EXTRAS = slice(VERDICT - EXTRAS_SIZE, VERDICT)
"""The place of the packed extras."""

_BYTES_PER_FLOAT = 6  # A float64 holds a whole number of this many bytes exactly.


def pack(extras: dict[str, Any]) -> np.ndarray[Any, Any]:
    """Return JSON values as `EXTRAS_SIZE` finite numbers.

    Raises:
        OverflowError: If they do not fit.
    """
    content = zlib.compress(json.dumps(extras, separators=(",", ":")).encode())
    if len(content) > (room := EXTRAS_SIZE * _BYTES_PER_FLOAT):
        raise OverflowError(f"the task's own state takes {len(content)} bytes, of at most {room}")
    words = np.zeros((EXTRAS_SIZE, 8), np.uint8)
    words[:, :_BYTES_PER_FLOAT].flat[: len(content)] = np.frombuffer(content, np.uint8)
    return words.view("<u8").ravel().astype(np.float64)


def unpack(numbers: np.ndarray[Any, Any]) -> dict[str, Any]:
    """Return what `pack` was given."""
    words = numbers.astype("<u8").view(np.uint8).reshape(-1, 8)
    extras: dict[str, Any] = json.loads(
        zlib.decompressobj().decompress(words[:, :_BYTES_PER_FLOAT].tobytes())
    )
    return extras
