"""XPolicyLab's frames: msgpack maps, with arrays as the msgpack-numpy package writes them.

That package unpickles an array of objects, so it is not used. An array stays a plain map until
`read_array` is asked for it, and then only numbers are accepted.
"""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgpack  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from rpent_nb.errors import SimulatorError, format_error, short_repr

MAX_FRAME_MB = 32
"""Three images of 1,280 x 960 pixels with their depth take 25 MB."""

_MAX_ITEMS = 50_000  # In all of a frame's lists and maps. Unpacked, an item takes 60 bytes or more.
_MAX_ID_CHARS = 200
_NUMBER_TYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")
_ECHOED = ("message_id", "evaluation_id", "action_case_id", "trial_id", "repeat_index", "step")


class ClientError(SimulatorError):
    """The evaluation client broke the protocol, or has gone."""


@dataclass(frozen=True)
class ClientRequest:
    """One frame from the client.

    Attributes:
        kind: Its `message_type`, such as `infer`.
        header: The fields that a reply repeats, such as `message_id` and `step`.
        payload: Its content.
    """

    kind: str
    header: Mapping[str, Any]
    payload: Mapping[Any, Any]

    @classmethod
    def decode(cls, data: str | bytes) -> Self:
        """Read a websocket message.

        Raises:
            ClientError: If it is not a frame.
        """
        frame = _unpack(data)
        for name in ("message_type", "message_id", "evaluation_id"):
            if not isinstance(frame.get(name), str):
                raise ClientError(f"The client's frame has no text as its {name}.")
        header = {name: frame[name] for name in _ECHOED if frame.get(name) is not None}
        for name, value in header.items():
            if not isinstance(value, str | int) or len(str(value)) > _MAX_ID_CHARS:
                raise ClientError(f"The client's frame has a bad {name}: {short_repr(value, 30)}.")
        if not isinstance(payload := frame.get("payload") or {}, dict):
            raise ClientError("The payload of the client's frame is not a map.")
        return cls(frame["message_type"], header, payload)

    def reply(self, kind: str, **payload: Any) -> bytes:
        """Return the frame that answers this one. The payload may hold arrays."""
        sent_at = datetime.datetime.now(datetime.UTC).isoformat()
        frame = {**self.header, "message_type": kind, "sent_at": sent_at, "payload": payload}
        packed: bytes = msgpack.packb(frame, default=pack_array)
        return packed


def pack_array(array: NDArray[Any]) -> dict[bytes, Any]:
    """Return the map that stands for an array of numbers in a frame."""
    header = {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape}
    return {**header, b"data": array.tobytes()}


def read_array(value: Any, name: str) -> NDArray[Any]:
    """Return the array that a part of a frame stands for: a packed one, a number or nested lists.

    Args:
        value: That part.
        name: What an error calls it, such as `state.left_ee_pose`.

    Raises:
        ClientError: If it is missing, or is anything but numbers.
    """
    if value is None:
        raise ClientError(f"The client sent no {name}.")
    try:
        array = np.asarray(_unpacked(value))
        if array.dtype.kind not in "biuf":
            raise ValueError(f"it is {short_repr(value, 40)}")
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else format_error(error)
        raise ClientError(f"The client's {name} is not an array of numbers: {reason}.") from None
    return array


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):  # RoboDojo puts NumPy's scalars in lists.
        return [_unpacked(item) for item in value]
    if not (isinstance(value, dict) and b"nd" in value):
        return value
    kind = value[b"type"]
    if value.get(b"kind") or not (isinstance(kind, str) and _NUMBER_TYPE.fullmatch(kind)):
        raise ValueError(f"its type is {short_repr(kind, 30)}, and pickles are never loaded")
    shape, numbers = value.get(b"shape", ()), np.frombuffer(value[b"data"], kind)
    if not all(type(side) is int for side in shape) or math.prod(shape) != numbers.size:
        raise ValueError(f"it has {numbers.size} of them, for the shape {short_repr(shape, 30)}")
    return numbers.reshape(shape)


def _unpack(data: str | bytes) -> dict[Any, Any]:
    if isinstance(data, str):
        raise ClientError("The client sent text, and frames are binary msgpack.")
    items = 0

    def count(container: Any) -> Any:
        nonlocal items
        if (items := items + len(container) + 1) > _MAX_ITEMS:
            raise ValueError(f"it has over {_MAX_ITEMS:,} items, so send images as arrays")
        return container

    limits = {"max_array_len": _MAX_ITEMS, "max_map_len": _MAX_ITEMS}
    try:
        frame = msgpack.unpackb(data, list_hook=count, object_hook=count, **limits)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        reason = format_error(error).rstrip(".")[:100]
        raise ClientError(f"The client's frame can't be read as msgpack ({reason}).") from None
    if not isinstance(frame, dict):
        raise ClientError("The client's frame is not a msgpack map.")
    return frame
