"""Direct access to the simulator, below the tools."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb.camera import Orbit
from rpent_nb.errors import UsageError, brief, unknown
from rpent_nb.options import check_size
from rpent_nb.robot import Image, Quality
from rpent_nb.stage import Stage

if TYPE_CHECKING:
    from rpent_nb.session import Session


class Sim:
    """A session's simulator. Steps are recorded; so is a write to its state or its model."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def _stage(self) -> Stage:
        return self._session._stage

    @property
    def model(self) -> Any:
        """The `mujoco.MjModel`."""
        self._stage.exposed = True
        return self._stage.simulator.model

    @property
    def data(self) -> Any:
        """The `mujoco.MjData`."""
        self._stage.exposed = True
        return self._stage.simulator.data

    def step(self, action: ArrayLike) -> bool:
        """Take one control step, and say whether the episode is solved.

        Args:
            action: For LIBERO, 7 numbers in [-1, 1]: translation, rotation vector, gripper.
        """
        size = self._stage.simulator.action_size
        try:
            values = np.array(action, dtype=np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape != (size,) or not np.isfinite(values).all():
            raise UsageError(f"An action is {size} finite numbers, not {brief(action)}.")

        def job() -> bool:
            self._session._episode.raw_step(values, self._session.options)
            return self._session.success

        return self._stage.owner.call(job)

    def render(
        self, camera: str | Orbit = "agentview", size: int | None = None, quality: Quality = "fast"
    ) -> Image:
        """Draw the present state as an upright uint8 image.

        Args:
            camera: `agentview`, `wrist` or an `Orbit`.
            size: The side in pixels. By default, the session's.
            quality: `exact` gives stock LIBERO's pixels; `fast` is lighter, and `draft` more so.
        """
        simulator = self._stage.simulator
        side = self._session.options.image_side if size is None else check_size(size)
        if not isinstance(camera, Orbit) and camera not in simulator.cameras:
            raise UsageError(unknown("camera", camera, simulator.cameras))
        if quality not in get_args(Quality):
            raise UsageError(unknown("quality", quality, get_args(Quality)))
        return self._stage.owner.call(
            lambda: simulator.render(
                simulator.snapshot(), simulator.model_edits(), camera, side, quality
            )
        )

    def __repr__(self) -> str:
        return f"<Sim of {self._session.result.episode}>"
