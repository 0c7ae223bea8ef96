"""The planners that can be chosen by name: entry points, and those registered in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rpent_nb._util.plugins import Registry

if TYPE_CHECKING:
    from rpent_nb.runner.planner import Planner

planner_registry: Registry[Planner] = Registry("planner", imports=True)
register_planner = planner_registry.register
