"""What a call gives back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from rpent_nb._util.display import RichDisplay

if TYPE_CHECKING:  # The sandbox has this module, and not that one.
    from rpent_nb._util.arrays import Floats, Image


class ImageLabel(NamedTuple):
    """A label, and the pixel that it points to."""

    text: str
    row: int
    col: int


@dataclass(frozen=True, eq=False, repr=False)
class ToolResult(RichDisplay):
    """The result of one call.

    Attributes:
        data: The answer. For a call that failed it is `{"error": message}`.
        images: Camera name to upright uint8 HxWx3 image, each rendered on first access.
        summary: The tool's own few words on the outcome, for the trace. It may be empty.
    """

    data: dict[str, Any]
    images: Mapping[str, Image] = field(default_factory=dict)
    summary: str = field(default="", kw_only=True)

    @property
    def text(self) -> str:
        """What a planner reads: `data` as JSON."""
        return json.dumps(self.data, ensure_ascii=False)

    @property
    def error(self) -> str | None:
        """Why the call failed, or None."""
        return self.data.get("error")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text})"


@dataclass(frozen=True, eq=False, repr=False)
class Preview(ToolResult):
    """What a call would give.

    Attributes:
        hand_path: Where the hand is before the call and after each of its steps, in world metres.
            Shape (steps + 1, 3).
    """

    hand_path: Floats = field(kw_only=True)
