"""Direct access to the simulator, below the tools."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.config.options import Options, check_size
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Quality
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.errors import UsageError, short_repr, unknown_name_message


class Sim:
    """A session's simulator. Steps are recorded; so is a write to its state or its model."""

    def __init__(
        self,
        stage: Callable[[], SimThread],
        options: Callable[[], Options],
        step: Callable[[Floats], bool],
    ) -> None:
        self._find_stage, self._options, self._step = stage, options, step

    @property
    def _stage(self) -> SimThread:
        return self._find_stage()

    @property
    def model(self) -> Any:
        """The `mujoco.MjModel`."""
        self._stage.raw_access_granted = True
        return self._stage.simulator.model

    @property
    def data(self) -> Any:
        """The `mujoco.MjData`."""
        self._stage.raw_access_granted = True
        return self._stage.simulator.data

    def step(self, action: ArrayLike) -> bool:
        """Take one control step, and say whether the episode is solved.

        Args:
            action: For an arm, 7 numbers in [-1, 1]: translation, rotation vector, gripper.
        """
        size = self._stage.simulator.action_size
        try:
            values = np.array(action, dtype=np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape != (size,) or not np.isfinite(values).all():
            raise UsageError(f"An action is {size} finite numbers, not {short_repr(action)}.")
        return self._step(values)

    def render(
        self, camera: str | Orbit = "agentview", size: int | None = None, quality: Quality = "fast"
    ) -> Image:
        """Draw the present state as an upright uint8 image.

        Args:
            camera: `agentview`, `wrist` or an `Orbit`.
            size: The side in pixels. By default, the session's.
            quality: `exact` gives the benchmark's pixels; `fast` is lighter, and `draft` more so.
        """
        simulator = self._stage.simulator
        side = self._options().image_side if size is None else check_size(size)
        if not isinstance(camera, Orbit) and camera not in simulator.cameras:
            raise UsageError(unknown_name_message("camera", camera, simulator.cameras))
        if quality not in get_args(Quality):
            raise UsageError(unknown_name_message("quality", quality, get_args(Quality)))
        return self._stage.owner.call(
            lambda: simulator.render(
                simulator.snapshot(), simulator.model_edits(), camera, side, quality
            )
        )

    def __repr__(self) -> str:
        return f"<Sim of {self._stage.task.suite} task {self._stage.task.index}>"
