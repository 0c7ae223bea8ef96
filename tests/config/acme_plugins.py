"""A third party's robot and planners, with options of their own."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, SecretStr

import rpent_nb as rp
from rpent_nb.config import OptionGroup, OptionInfo
from rpent_nb.testing.stub import StubRobot


class DiceOptions(OptionGroup):
    dice_sides: Annotated[
        int, OptionInfo(aliases=("faces",), variable="DICE_SIDES"), Field(ge=2)
    ] = 6
    """How many sides the die has."""
    dice_colour: Literal["red", "blue"] = "red"
    """Its colour."""
    dice_fair: bool = True
    """Whether it is fair."""
    dice_token: SecretStr | None = None
    """The casino's key."""
    dice_table: Path | None = None
    """A file of past throws."""
    dice_body: Annotated[dict[str, Any] | None, OptionInfo(holds_keys=True)] = None
    """More to send."""
    dice_host: Annotated[str | None, OptionInfo(refers_to="address", for_connection=True)] = None
    """The casino's address."""


class Dice(rp.Planner):
    declared_options = DiceOptions
    reads = frozenset()

    async def run(self, *, prompt_bundle, toolkit, output_dir):
        options = toolkit.options
        if options.dice_token:
            raise ValueError(f"{options.dice_token.get_secret_value()} was refused")
        toolkit.dispatch("finish", status="failure", summary=f"{options.dice_sides} sides")

    async def ping(self, options):
        return options.dice_host


class Idle(rp.Planner):
    reads = frozenset()

    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("finish", status="failure", summary="idle")


class RigOptions(OptionGroup):
    rig_friction: Annotated[float, OptionInfo("episode", variable="RIG_FRICTION")] = 1.0
    """The table's friction."""
    rig_calibration: Annotated[Path | None, OptionInfo("episode")] = None
    """A calibration file."""
    rig_gain: float = 2.0
    """The controller's gain."""


class Rig(StubRobot):
    declared_options = RigOptions
    loaded: ClassVar[list[float]] = []

    def load(self, task):
        self.loaded.append(task.episode_options["rig_friction"])
        return super().load(task)
