"""Options that PyRUA-Lean's command lines have."""

from rpent_nb.config.fields.base import OptionFields


class PyruaFields(OptionFields):
    """Options that PyRUA-Lean's command lines have."""
