"""The objects that a user holds: `Session`, `Run` and `SavedRun`."""

from rpent_nb._moved import forward

__getattr__ = forward(__name__)
