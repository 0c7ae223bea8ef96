"""What the core needs from a robot. Implementations live in `rpent_nb.robots`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera

if TYPE_CHECKING:
    pass

Quality: TypeAlias = Literal["fast", "exact", "draft"]
Edits: TypeAlias = Mapping[str, float]
"""Numbers by their place, which is written as in Python: `model.geom_friction[12, 0]`."""
EDIT_PATH = re.compile(
    r"(data|model)\.(?P<field>((opt|stat)\.)?[a-z]\w*)(?P<index>\[\d+(, \d+)*\])?", re.ASCII
)


@dataclass(frozen=True)
class StateDiff:
    """What somebody changed directly. It is `physical` unless only the pictures depend on it."""

    values: Edits
    physical: bool


class StateRenderer(Protocol):
    """A scene whose snapshots can be looked at. Only the thread that made it calls its methods.

    Where `edits` may be left out, the model is taken as it stands.
    """

    def hand_position(self, state: Floats) -> Floats:
        """Where the hand is in a snapshot, in world metres."""

    def gripper(self, state: Floats) -> tuple[float, float]:
        """The metres between the fingers in a snapshot, and their last command."""

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """Draw a snapshot, upright, without disturbing the live state."""

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        """A camera's calibration in a snapshot."""

    def close(self) -> None:
        """Free the GL context."""
