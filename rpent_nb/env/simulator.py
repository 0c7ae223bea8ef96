"""`Simulator`: every capability in one class, and the adapter that makes it an `Env`.

This was the only robot interface of the first release, and the MuJoCo backend implements it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera, RgbdImage
from rpent_nb.env.interface import (
    CameraSpec,
    Edits,
    Env,
    EnvSpec,
    Quality,
    ResetInfo,
    StateDiff,
    StateRenderer,
    StepResult,
    TracksHand,
)

_CAPTURE_SIZE = 512  # A simulator draws at any size, so this only sets the size of `capture`.


@dataclass(frozen=True)
class Start:
    """What happened between setting an initial state and the first observation.

    Attributes:
        actions: The settling actions that were taken, shape (steps, action_size).
        solved: Whether the goal held after any of them.
    """

    actions: Floats
    solved: bool


class SimulatorView(StateRenderer, TracksHand, Protocol):
    """A scene whose states can be drawn and measured, but which need not step."""


class Simulator(SimulatorView, Protocol):
    """A deterministic simulator with square cameras, which has every capability of an `Env`.

    Attributes:
        model: What stays fixed while it steps, such as a `mujoco.MjModel`.
        data: What changes as it steps, such as a `mujoco.MjData`.
        cameras: The names of its cameras.
        action_size: How many numbers an action has.
        steps_per_second: The control rate.

    One that has several arms also lists them in `arm_names`, and gives each through `arm(name)`.
    """

    model: Any
    data: Any
    cameras: tuple[str, ...]
    action_size: int
    steps_per_second: int

    @property
    def loading_s(self) -> float:
        """Seconds spent so far on set-up that was put off until needed, such as the renderer's."""

    def reset(self, seed: int) -> Start:
        """Begin an episode. The start depends on the seed alone, not on what ran before."""

    def step(self, action: Floats) -> bool:
        """Take one control step, and return whether the goal holds now."""

    def snapshot(self) -> Floats:
        """Return the full state as a float64 vector of fixed length.

        With the model, it is enough to reproduce later steps and images exactly.
        """

    def model_edits(self) -> Edits:
        """Return how the model differs from the scene as it was built, apart from the state."""

    def restore(self, state: Floats, edits: Edits) -> None:
        """Return to a snapshot, bit for bit, with the model as `model_edits` described it then."""

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        """Return what has been written since a snapshot, as `Editable.writes_since` does."""

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Return whether actions alone lead from one snapshot to another. The live one is kept."""

    def twin(self) -> Callable[[], SimulatorView]:
        """Copy the scene to draw on, as `Redrawable.render_copy` does."""


class SimulatorAdapter:
    """A `Simulator` as an `Env` with every capability. The protocols describe each member."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        camera = CameraSpec(_CAPTURE_SIZE, _CAPTURE_SIZE)
        self.spec = EnvSpec(
            action_size=simulator.action_size,
            control_hz=simulator.steps_per_second,
            cameras=dict.fromkeys(simulator.cameras, camera),
            arms=getattr(simulator, "arm_names", ("arm",)),
        )

    @property
    def loading_s(self) -> float:
        return self._simulator.loading_s

    @property
    def model(self) -> Any:
        return getattr(self._simulator, "model", None)

    @property
    def data(self) -> Any:
        return getattr(self._simulator, "data", None)

    def reset(self, seed: int) -> ResetInfo:
        start = self._simulator.reset(seed)
        return ResetInfo(self.snapshot(), solved=start.solved, settling_actions=start.actions)

    def step(self, action: Floats) -> StepResult:
        solved = self._simulator.step(action)
        return StepResult(self._simulator.snapshot(), solved)

    def capture(self, camera: str) -> RgbdImage:
        state, edits = self.snapshot(), self.model_edits()
        return RgbdImage(
            colour=self.render(state, edits, camera, _CAPTURE_SIZE, "fast"),
            depth=self.depth(state, camera, _CAPTURE_SIZE, edits),
            camera=self.camera(state, camera, _CAPTURE_SIZE, edits),
        )

    def close(self) -> None:
        self._simulator.close()

    def restore(self, state: Floats) -> None:
        self._simulator.restore(state, {})

    def restore_edited(self, state: Floats, edits: Edits) -> None:
        self._simulator.restore(state, edits)

    def snapshot(self) -> Floats:
        return self._simulator.snapshot()

    def model_edits(self) -> Edits:
        return self._simulator.model_edits()

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        return self._simulator.writes_since(state, edits)

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        return self._simulator.leads_to(start, edits, actions, end)

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        return self._simulator.render(state, edits, camera, size, quality)

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        return self._simulator.depth(state, camera, size, edits)

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        return self._simulator.camera(state, camera, size, edits)

    def render_copy(self) -> Callable[[], StateRenderer]:
        return self._simulator.twin()

    def arm(self, name: str) -> Any:
        return cast(Any, self._simulator).arm(name)

    def hand_position(self, state: Floats) -> Floats:
        return self._simulator.hand_position(state)

    def gripper(self, state: Floats) -> tuple[float, float]:
        return self._simulator.gripper(state)


def as_env(loaded: Env | Simulator) -> Env:
    """Return what `Robot.load` gave as an `Env`. Anything without an `EnvSpec` is a `Simulator`."""
    if isinstance(getattr(loaded, "spec", None), EnvSpec):
        return cast(Env, loaded)
    return SimulatorAdapter(cast(Simulator, loaded))
