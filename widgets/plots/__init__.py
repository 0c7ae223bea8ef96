"""Matplotlib plots of an episode, of a sweep and of rollouts."""

from rpent_nb._moved import forward

__getattr__ = forward(__name__)
