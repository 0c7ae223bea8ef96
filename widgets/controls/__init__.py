"""The controls: run buttons, pickers, tool forms and jog buttons."""

from rpent_nb._moved import forward

__getattr__ = forward(__name__)
