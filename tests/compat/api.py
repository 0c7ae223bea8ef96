"""Describe the API of the installed package as JSON, in the form of `released_api.json`.

That file holds what these functions gave for the first release, commit 4745b3f.
"""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import re

from IPython.core.interactiveshell import InteractiveShell

from rpent_nb.cli import main
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import CODE_TOOLS, tool_table

EXPORTING_MODULES = ("rpent_nb", "rpent_nb.testing", "rpent_nb.widgets")

# What the released manual imports or names, and what a plug-in is handed or has to give.
PLUGIN_NAMES = {
    "rpent_nb.access": "Access",
    "rpent_nb.branches": "Branch Branches Comparison",
    "rpent_nb.camera": "Camera",
    "rpent_nb.cli": "main check_main",
    "rpent_nb.connection": "Connection",
    "rpent_nb.events": "BranchChanged CallEnded CallHeld CellBegan Event TurnReported",
    "rpent_nb.options": "Options",
    "rpent_nb.planner_toolkit": "PlannerToolkit",
    "rpent_nb.planners.api": "ApiPlanner",
    "rpent_nb.planners.chat": "ChatPlanner",
    "rpent_nb.planners.claude_code": "ClaudeCodePlanner",
    "rpent_nb.planners.codex": "CodexPlanner",
    "rpent_nb.planners.flash": "FlashPlanner",
    "rpent_nb.planners.policy": "PolicyPlanner",
    "rpent_nb.planners.stdio": "StdioPlanner",
    "rpent_nb.prompt_bundle": "PromptBundle",
    "rpent_nb.result": "PlannerStats Storage Tokens",
    "rpent_nb.robot": "Check Edits Floats Image Observer Quality Replay Simulator Start Writes",
    "rpent_nb.robots.arm_robot": "ArmRobot",
    "rpent_nb.robots.arm_tools": "ArmTools HandState",
    "rpent_nb.robots.libero": "Libero",
    "rpent_nb.robots.robosuite": "Robosuite",
    "rpent_nb.robots.scene": "Arm Gripper Lamp Layout Rules Scene",
    "rpent_nb.robots.scene_cache": "cached_scene",
    "rpent_nb.tool_context": "ToolContext",
    "rpent_nb.tools": "Number Reply Tool ToolGroup ToolSchema tool",
    "rpent_nb.trace": "Call Trace",
    "rpent_nb.transcript": "EncodedImage Message Native",
}


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("rpent_nb")


def parameters(function):
    """Each parameter as text: `name`, `name=default`, `*name` if keyword-only, or `...`."""
    described = []
    for one in inspect.signature(function).parameters.values():
        if one.kind is one.VAR_POSITIONAL:
            described.append("...positional")
        elif one.kind is one.VAR_KEYWORD:
            described.append("...keywords")
        elif one.name not in ("self", "cls"):
            text = f"*{one.name}" if one.kind is one.KEYWORD_ONLY else one.name
            is_plain = isinstance(one.default, str | int | float | None)
            if one.default is not one.empty:
                text += f"={one.default!r}" if is_plain else "=?"
            described.append(text)
    return described


def is_method(value):
    return inspect.isfunction(value) or inspect.ismethod(value)


def assigned_to_self(kind):
    """The attributes that a class's methods give to its instances."""
    return [
        node.attr
        for node in ast.walk(ast.parse(inspect.getsource(kind)))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", None) == "self"
    ]


def members(kind):
    """A class's public members by name: the parameters of a method, or None for a value."""
    found = dict.fromkeys(getattr(kind, "model_fields", ()))
    if kind is Options:  # Planners' own options are attributes too.
        found |= {name: None for name in CATALOG if hasattr(Options(), name)}
    for base in filter(is_ours, kind.__mro__):
        for name in (*vars(base), *vars(base).get("__annotations__", ()), *assigned_to_self(base)):
            if not name.startswith(("_", "model_config", "model_post_init")):
                value = getattr(kind, name, None)
                found[name] = parameters(value) if is_method(value) else None
    is_built_by_users = dataclasses.is_dataclass(kind) or is_ours(kind.__init__)
    if is_built_by_users and kind.__name__ not in BUILT_BY_THE_CORE:
        found["__init__"] = parameters(kind.__init__)
    return dict(sorted(found.items()))


# Users are handed these, and never call their constructors.
BUILT_BY_THE_CORE = {"Branches", "PlannerToolkit", "Run", "Sim", "ToolContext"}


def describe(path):
    module, _, name = path.partition(":")
    value = getattr(importlib.import_module(module), name)
    if inspect.isclass(value) and is_ours(value):
        return members(value)
    return parameters(value) if inspect.isfunction(value) else None


def import_paths():
    paths = [f"{module}:{name}" for module, names in PLUGIN_NAMES.items() for name in names.split()]
    for module in map(importlib.import_module, EXPORTING_MODULES):
        paths += [f"{module.__name__}:{name}" for name in module.__all__]
    return paths


def flags(command):
    """The flags that a command's `--help` lists. It is a line for a terminal, or a magic."""
    program, *words = command.split()
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        if program == "rpent":
            main([*words, "--help"])
        else:
            shell = InteractiveShell.instance()
            shell.extension_manager.load_extension("rpent_nb")
            if program == "%rpent":
                shell.run_line_magic("rpent", " ".join([*words, "--help"]))
            else:
                shell.run_cell_magic("robo", "--help", "pass")
    headings = re.findall(r"^  (-\S.*?)(?:  |$)", printed.getvalue(), re.MULTILINE)
    return sorted(set(re.findall(r"--[\w-]+", " ".join(headings))))


def tool_schemas(robot, perception):
    """Each tool's arguments, in order, with every optional tool switched on."""
    options = Options(perception=perception, vla="any:policy")
    table = tool_table(robot_registry.make(robot), options) | CODE_TOOLS
    return {
        name: {
            argument: {key: value for key, value in schema.items() if key != "description"}
            | ({"required": True} if argument in tool.schema.parameters.get("required", ()) else {})
            for argument, schema in tool.schema.parameters["properties"].items()
        }
        for name, tool in table.items()
    }
