"""The options that fetch a published memory."""

from rpent_nb.config.fields.base import OptionFields


class HubFields(OptionFields):
    """The options that fetch a published memory."""
