"""Matplotlib plots of an episode and of a sweep."""

from rpent_nb._moved import forward

__getattr__ = forward(__name__)
