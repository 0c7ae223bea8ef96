"""The `Simulator` protocol."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import Edits, StateDiff, StateRenderer

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Start:
    """What happened between setting an initial state and the first observation."""

    actions: Floats
    solved: bool


class Simulator(StateRenderer, Protocol):
    """A scene that can be stepped."""

    model: Any
    data: Any
    cameras: tuple[str, ...]
    action_size: int
    steps_per_second: int

    @property
    def loading_s(self) -> float:
        """Seconds spent so far on loading that was put off until needed, such as the renderer's."""

    def reset(self, seed: int) -> Start:
        """Begin an episode. The result depends on the seed alone, not on what ran before."""

    def step(self, action: Floats) -> bool:
        """Advance one control step, and say whether the goal holds now."""

    def snapshot(self) -> Floats:
        """All that the model leaves open about the future and the picture. Its length is fixed."""

    def model_edits(self) -> Edits:
        """How the model differs from the scene as it was built, apart from what snapshots hold."""

    def restore(self, state: Floats, edits: Edits) -> None:
        """Return to a snapshot and a model, exactly."""

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        """What differs from a snapshot and a model. Raises `UsageError` if it can't be recorded.

        If the state differs only in the solver's scratch values, those are put back.
        """

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Whether actions alone lead from one snapshot to another. The live state is left alone."""

    def twin(self) -> Callable[[], StateRenderer]:
        """Copy the scene, to draw on. Another thread finishes the job."""
