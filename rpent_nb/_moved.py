"""Keep the import paths of the first release working, after their modules have moved.

`MOVED` is the one table of old names. Importing an old module gives a stand-in, whose attributes
are looked up in the new place on first use. New code imports from the new place.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

MOVED = {
    "access": "config.model_endpoint",
    "access:Access": "config.model_endpoint:ModelEndpoint",
    "branches": "record.branches",
    "camera": "env.camera",
    "camera:Camera": "env.camera:PinholeCamera",
    "camera:Floats": "_util.arrays",
    "code_mode.commands": "session.code_mode_commands",
    "code_mode.result": "record.cell_result",
    "connection": "runner.connection_check",
    "events": "record.events",
    "events:Events": "record.events:EventBus",
    "options": "config.options",
    "options:OF_A_TERMINAL": "config.options:TERMINAL_ONLY",
    "own_tools": "tools.user_tools",
    "planner": "runner.planner",
    "planner:choose": "runner.planner:resolve_planner",
    "planner:find": "runner.planner:find_planner",
    "planner_toolkit": "runner.planner_toolkit",
    "plans": "session.flash_plans",
    "plans:Mark": "session.flash_plans:PlanItem",
    "plans:Outline": "session.flash_plans:PlanSummary",
    "prompt_bundle": "runner.prompts",
    "prompt_bundle:render": "runner.prompts:render_prompts",
    "proposal": "record.proposal",
    "registry": "_util.plugins",
    "registry:planners": "runner.registry:planner_registry",
    "registry:register_planner": "runner.registry",
    "registry:register_robot": "env.registry",
    "registry:robots": "env.registry:robot_registry",
    "result": "record.result",
    "result:Limit": "record.run_record",
    "result:Level": "config.types:SandboxLevel",
    "result:Storage": "record.result:StorageInfo",
    "result:Termination": "record.run_record:TerminationReason",
    "result:Tokens": "record.run_record",
    "result:Usage": "record.run_record",
    "robo": "tools.robo",
    "robot": "env.interface",
    "robot:Check": "env.robot:Diagnostic",
    "robot:Floats": "_util.arrays",
    "robot:Image": "_util.arrays",
    "robot:Observer": "env.simulator:SimulatorView",
    "robot:PLACE": "env.interface:EDIT_PATH",
    "robot:Replay": "env.robot:ReplayResult",
    "robot:Robot": "env.robot",
    "robot:Simulator": "env.simulator",
    "robot:Start": "env.simulator",
    "robot:Task": "env.robot",
    "robot:Writes": "env.interface:StateDiff",
    "run": "session.run",
    "saved": "session.saved_run",
    "session": "session.session",
    "sim": "episode.raw_sim",
    "stage": "env.frame",
    "stage:Frame": "env.frame:CameraImages",
    "tags": "env.image_labels",
    "tags:Tag": "tools.result:ImageLabel",
    "tags:draw_tags": "env.image_labels:draw_labels",
    "tool_context": "tools.context",
    "tool_context:Cut": "tools.context:StopReason",
    "tool_result": "tools.result",
    "tool_schema": "tools.schema",
    "tools": "tools.definition",
    "tools:Reply": "tools.definition:ToolOutput",
    "tools:ToolSchema": "tools.schema",
    "tools:tool": "tools.definition:tool_method",
    "trace": "record.trace",
    "trace:CELL": "tools.reserved_names",
    "trace:Call": "record.trace:CallRecord",
    "trace:PROGRAM": "tools.reserved_names",
    "trace:spell": "record.trace:format_call",
    "trace:spell_whole": "record.trace:format_call_in_full",
    "transcript": "record.transcript",
    "transcript:Native": "record.transcript:ProviderReply",
    "transcript:jpeg": "_util.images",
    "transcript:mend": "record.migration:repair_truncated",
    "verify": "export.verify",
    "robots.arm_tools": "robots.tools.base",
    "robots.arm_tools:HandState": "robots.tools.base:ArmStatus",
    "robots.goals": "robots.mujoco_sim.goal_predicates",
    "robots.hand": "robots.arm.end_effector",
    "robots.hand:Hand": "robots.arm.end_effector:EndEffectorState",
    "robots.hand:about": "robots.arm.end_effector:axis_rotation",
    "robots.motion_tools": "robots.tools.motion",
    "robots.placement": "robots.mujoco_sim.placement_sampler",
    "robots.placement:Item": "robots.mujoco_sim.placement_sampler:ObjectPlacement",
    "robots.placement:Part": "robots.mujoco_sim.placement_sampler:JointRange",
    "robots.placement:Turn": "robots.mujoco_sim.placement_sampler:RotationRange",
    "robots.scene": "robots.mujoco_sim.scene",
    "robots.scene_cache": "robots.mujoco_sim.scene_cache",
    "robots.simulator": "robots.mujoco_sim.simulator",
    "robots.simulator:ArmSimulator": "robots.mujoco_sim.simulator:MujocoArmSimulator",
    "robots.stock_reading": "robots.robosuite_common.scene_extraction",
    "robots.view_tools": "robots.tools.camera",
    "robots.view_tools:LookingTools": "robots.tools.camera:CameraToolBase",
    "robots.view_tools:ViewTools": "robots.tools.camera:CameraTools",
    "widgets.cameras": "widgets.cameras.widget",
    "widgets.controls": "widgets.controls.widget",
    "widgets.grid": "widgets.sweep.grid",
    "widgets.plots": "widgets.plots.episode",
    "widgets.sweep_plots": "widgets.plots.sweep",
}
"""Old place to new place, both under `rpent_nb`.

An entry for a module covers every name in it. An entry `module:name` overrides that for one name.
"""

_PACKAGE = "rpent_nb."


def forward(module_name: str) -> Callable[[str], Any]:
    """Make the `__getattr__` of an old module, or of the package that has taken its name.

    Args:
        module_name: The full name of a module that `MOVED` lists.

    Returns:
        A function that fetches an attribute from its new place.
    """
    old = module_name.removeprefix(_PACKAGE)

    def get_attribute(name: str) -> Any:
        if name == "__all__":
            return _public_names(old)
        module, _, new_name = MOVED.get(f"{old}:{name}", MOVED[old]).partition(":")
        if not name.startswith("__") and not _is_submodule(module_name, name):
            members = vars(importlib.import_module(_PACKAGE + module))
            if (new_name or name) in members:
                return members[new_name or name]
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    return get_attribute


def _is_submodule(module_name: str, name: str) -> bool:
    """Return whether a package has such a module. `from package import name` then imports it."""
    folders = vars(sys.modules[module_name]).get("__path__")
    return bool(folders and PathFinder.find_spec(name, folders))


def _public_names(old: str) -> list[str]:
    """The names that `from old import *` gives."""
    kept = vars(importlib.import_module(_PACKAGE + MOVED[old]))
    renamed = [place.partition(":")[2] for place in MOVED if place.startswith(f"{old}:")]
    return [name for name in (*kept, *renamed) if not name.startswith("_")]


class _MovedModuleFinder:
    """Makes the stand-in for an old module. Python asks it last, after the real files."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        old = name.removeprefix(_PACKAGE)
        # A package that has taken an old name forwards by itself, and needs no stand-in.
        if not name.startswith(_PACKAGE) or old not in MOVED or MOVED[old].startswith(f"{old}."):
            return None
        importlib.import_module(_PACKAGE + MOVED[old])  # Fail at the import, as the old one would.
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(
            spec.name, f"Moved to {_PACKAGE}{MOVED[spec.name.removeprefix(_PACKAGE)]}."
        )

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forward(module.__name__)


sys.meta_path.append(_MovedModuleFinder())
