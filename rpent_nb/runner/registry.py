"""The planners that can be chosen by name: entry points, and those registered in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rpent_nb._util.plugins import Registry
from rpent_nb.config.option_catalog import REGISTRIES

if TYPE_CHECKING:
    from rpent_nb.runner.planner import Planner

planner_registry: Registry[Planner] = REGISTRIES["planner"]
register_planner = planner_registry.register
