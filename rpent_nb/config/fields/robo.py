"""The options of `robo` in code."""

from rpent_nb.config.fields.base import OptionFields


class RoboFields(OptionFields):
    """The options of `robo` in code."""
