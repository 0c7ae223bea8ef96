"""The options of exploration."""

from rpent_nb.config.fields.base import OptionFields


class ExplorationFields(OptionFields):
    """The options of exploration."""
