"""A robot in another process and Python environment.

`server.py` runs there, and needs only NumPy. Here, `remote_env` makes an `Env` of it.
"""

from rpent_nb.robots.remote.connection import RobotConnection
from rpent_nb.robots.remote.env import remote_env

__all__ = ["RobotConnection", "remote_env"]
