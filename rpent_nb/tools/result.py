"""The results of tool calls and of previews."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rpent_nb._util.display import RichDisplay
from rpent_nb.errors import unknown_name_message
from rpent_nb.tools.result_attributes import attributes

if TYPE_CHECKING:  # The sandbox imports this module, and can't read `arrays`.
    from rpent_nb._util.arrays import Floats, Image

_NOT_MESSAGES = ("", "nan", "inf", "-inf")  # JSON has no such numbers, so they become text.


class ImageLabel(NamedTuple):
    """A short text to draw on an image, and the pixel (`row`, `col`) that it points to."""

    text: str
    row: int
    col: int


class ImageRegion(NamedTuple):
    """Pixels to highlight on an image. Each span is a row, and its first and last column."""

    spans: Sequence[tuple[int, int, int]]


ImageMark: TypeAlias = ImageLabel | ImageRegion
"""Something to draw on an image."""


@dataclass(frozen=True, eq=False, repr=False)
class ToolResult(RichDisplay):
    """The result of one tool call.

    Each key of `data` is an attribute too, and so are PyRUA-Lean's names where they apply, such as
    `reached`, `steps_used`, `world_xyz` and `terminated`.

    Attributes:
        data: The answer, in JSON types. For a call that failed, it is `{"error": message}`.
        images: Upright RGB images by camera name, uint8 with shape (height, width, 3). Each is
            rendered on first access. It is empty for a tool that returns no images. Any that a
            user-defined tool returned follow those of the cameras.
        summary: The tool's own short description of the outcome, for the trace. It may be empty.
        memo: What the tool noted for later calls, in JSON types. It is no part of the answer.
        arguments: If a method of `robo` returned it, the call's arguments with their defaults.
    """

    data: dict[str, Any]
    images: Mapping[str, Image] = field(default_factory=dict)
    summary: str = field(default="", kw_only=True)
    memo: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    arguments: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def text(self) -> str:
        """The text that a planner reads: `data` as JSON."""
        return json.dumps(self.data, ensure_ascii=False)

    @property
    def error(self) -> str | None:
        """The message that says why the call failed, or None if it did not.

        Only text is a message. Any other value under the key `error`, such as a distance, is data.
        """
        message = self.data.get("error")
        return message if isinstance(message, str) and message not in _NOT_MESSAGES else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Such as `copy` and `pickle` ask for, before there is any data.
            raise AttributeError(name)
        if name not in (found := self._attributes()):
            raise AttributeError(unknown_name_message("attribute", name, found))
        return found[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._attributes()]

    def _attributes(self) -> dict[str, Any]:
        return attributes(vars(self).get("data", {}), vars(self).get("arguments", {}))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text})"


@dataclass(frozen=True, eq=False, repr=False)
class Preview(ToolResult):
    """The result that a call would have. The robot is put back, and no call is recorded.

    It has the `data`, `images` and `summary` of a `ToolResult`.

    Attributes:
        hand_path: The end effector's position before the call and after each of its steps, in
            metres in the world frame. Shape (steps + 1, 3). With several arms, it is the first's.
        hand_paths: The same for each arm, by name.
    """

    hand_path: Floats = field(kw_only=True)
    hand_paths: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)
