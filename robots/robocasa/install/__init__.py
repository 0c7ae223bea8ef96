"""Build RoboCasa's own Python environment and its assets, and find them again.

RoboCasa needs robosuite 1.5, and LIBERO 1.4, so the two can't share an environment.
"""

from rpent_nb.robots.robocasa.install.lookup import RoboCasaInstall, find_install
from rpent_nb.robots.robocasa.install.setup import setup_robocasa

__all__ = ["RoboCasaInstall", "find_install", "setup_robocasa"]
