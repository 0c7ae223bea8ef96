"""Options and their validation. A plug-in declares its own with the names exported here."""

from rpent_nb.config.types import OptionGroup, OptionInfo

__all__ = ["OptionGroup", "OptionInfo"]
