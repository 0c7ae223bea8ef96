"""The options of `robo` in code."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.types import Folded, OptionInfo

PYRUA_DEFAULTS = ("image_size", "feedback", "code_max_calls", "max_programs")
"""The options that have another default under `--robo-api pyrua`."""

_PYRUA_SIDE_PX = 1024
_PYRUA_KITCHEN_SIDE_PX = 256
_AS_GOOD_AS_NO_LIMIT = 10_000  # PyRUA-Lean limits neither a cell's calls nor a run's programs.


class RoboFields(OptionFields):
    """The options of `robo` in code."""

    robo_api: Annotated[Literal["native", "pyrua"], Folded] = "native"
    """`pyrua` gives `robo` PyRUA-Lean's signatures, defaults, results and image size."""
    feedback: Annotated[Literal["brief", "rich", "pure"], Folded] = "brief"
    """What follows a cell's output: a `brief` line, `rich` calls and state, or `pure` nothing."""
    primitives: Annotated[
        Literal["full", "no-vla"], OptionInfo(variable="PYRUALEAN_PRIMITIVES"), Folded
    ] = "full"
    """`no-vla` leaves out the tools that run a VLA, even if the run has one."""

    @model_validator(mode="before")
    @classmethod
    def _add_pyrua_defaults(cls, given: Any) -> Any:
        """Under PyRUA-Lean's API, give its defaults to the options that were left out."""
        if not isinstance(given, dict) or str(given.get("robo_api")).strip().lower() != "pyrua":
            return given
        if given.get("robot") == "robodojo":
            raise ValueError("robo_api='pyrua' is not for the robot robodojo: choose native")
        side = _PYRUA_KITCHEN_SIDE_PX if given.get("robot") == "robocasa" else _PYRUA_SIDE_PX
        values = (side, "rich", _AS_GOOD_AS_NO_LIMIT, _AS_GOOD_AS_NO_LIMIT)
        return dict(zip(PYRUA_DEFAULTS, values, strict=True)) | given

    @property
    def pyrua_robot(self) -> str | None:
        """Whose API of PyRUA-Lean's `robo` has, `libero` or `robocasa`, or None for our own."""
        if self.robo_api == "native":
            return None
        return "robocasa" if getattr(self, "robot", None) == "robocasa" else "libero"
