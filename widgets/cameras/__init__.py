"""The camera tiles and the timeline."""

from rpent_nb._moved import forward

__getattr__ = forward(__name__)
