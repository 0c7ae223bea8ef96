"""The robots that can be chosen by name: entry points, and those registered in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rpent_nb._util.plugins import Registry
from rpent_nb.config.option_catalog import REGISTRIES

if TYPE_CHECKING:
    from rpent_nb.env.robot import Robot

robot_registry: Registry[Robot] = REGISTRIES["robot"]
register_robot = robot_registry.register
