"""The options of RPent's data flywheel."""

from typing import Annotated

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.types import UNRECORDED


class FlywheelFields(OptionFields):
    """The options of RPent's data flywheel."""

    record_trajectory: Annotated[bool, UNRECORDED] = False
    """Keep the run's actions and replies for `rpent flywheel`, as every run does anyway."""
