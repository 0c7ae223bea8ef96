"""Options that RPent's command lines have."""

from rpent_nb.config.fields.base import OptionFields


class PeerFields(OptionFields):
    """Options that RPent's command lines have."""
