"""Run, step and study robots that language models plan for, from a notebook or a script.

Start with `Session`, which opens one episode of a task. `sweep` runs many episodes, `runs` lists
the saved ones, and `load` opens one. Most names are imported on first use, so importing the package
is cheap.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rpent_nb._moved import MOVED
from rpent_nb._util import windows as _windows
from rpent_nb.errors import (
    PlannerError,
    RPentError,
    RunEnded,
    SetupError,
    SimulatorError,
    StorageError,
    ToolError,
    UsageError,
)

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from rpent_nb.config.example_runs import example_runs
    from rpent_nb.env.camera import Orbit
    from rpent_nb.env.registry import register_robot
    from rpent_nb.env.robot import Robot, Task
    from rpent_nb.episode.raw_sim import Sim
    from rpent_nb.memory.store import Memory
    from rpent_nb.record.proposal import Proposal
    from rpent_nb.record.result import Result
    from rpent_nb.record.run_record import Usage
    from rpent_nb.run_list import runs
    from rpent_nb.runner.connection_check import check_llm
    from rpent_nb.runner.planner import Cerebrum, Planner
    from rpent_nb.runner.registry import register_planner
    from rpent_nb.session.code_mode_commands import generate
    from rpent_nb.session.exploring.exploration import Exploration, load_exploration
    from rpent_nb.session.flash_plans import import_plans, load_plan
    from rpent_nb.session.run import Run
    from rpent_nb.session.saved_run import SavedRun, load
    from rpent_nb.session.session import Session
    from rpent_nb.sweeps.launch import sweep
    from rpent_nb.sweeps.results import Sweep, load_sweep
    from rpent_nb.sweeps.rollouts.results import Rollouts
    from rpent_nb.tools.result import Preview, ToolResult
    from rpent_nb.tools.robo import Robo
    from rpent_nb.tools.user_tools import tool

__all__ = [
    "Cerebrum",
    "Exploration",
    "Memory",
    "Orbit",
    "Planner",
    "PlannerError",
    "Preview",
    "Proposal",
    "RPentError",
    "Result",
    "Robo",
    "Robot",
    "Rollouts",
    "Run",
    "RunEnded",
    "SavedRun",
    "Session",
    "SetupError",
    "Sim",
    "SimulatorError",
    "StorageError",
    "Sweep",
    "Task",
    "ToolError",
    "ToolResult",
    "Usage",
    "UsageError",
    "check_llm",
    "example_runs",
    "generate",
    "import_plans",
    "load",
    "load_exploration",
    "load_plan",
    "load_sweep",
    "register_planner",
    "register_robot",
    "runs",
    "sweep",
    "tool",
]

# The module that defines each lazily imported name.
_MODULES = {
    "Cerebrum": "runner.planner",
    "Exploration": "session.exploring.exploration",
    "Memory": "memory.store",
    "Orbit": "env.camera",
    "Planner": "runner.planner",
    "Preview": "tools.result",
    "Proposal": "record.proposal",
    "Result": "record.result",
    "Robo": "tools.robo",
    "Robot": "env.robot",
    "Rollouts": "sweeps.rollouts.results",
    "Run": "session.run",
    "SavedRun": "session.saved_run",
    "Session": "session.session",
    "Sim": "episode.raw_sim",
    "Sweep": "sweeps.results",
    "Task": "env.robot",
    "ToolResult": "tools.result",
    "Usage": "record.run_record",
    "check_llm": "runner.connection_check",
    "example_runs": "config.example_runs",
    "generate": "session.code_mode_commands",
    "import_plans": "session.flash_plans",
    "load": "session.saved_run",
    "load_exploration": "session.exploring.exploration",
    "load_plan": "session.flash_plans",
    "load_sweep": "sweeps.results",
    "register_planner": "runner.registry",
    "register_robot": "env.registry",
    "runs": "run_list",
    "sweep": "sweeps.launch",
    "tool": "tools.user_tools",
}


def __getattr__(name: str) -> Any:
    if name not in MOVED and name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _windows.refuse()
    if name in MOVED:
        return importlib.import_module(f"{__name__}.{name}")
    from rpent_nb._util.heap import gc_paused  # Not at the top: the sandbox lacks it.

    with gc_paused():
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register the `%rpent` and `%%robo` magics. IPython calls this on `%load_ext rpent_nb`."""
    _windows.refuse()
    from rpent_nb.magics import load

    load(shell)


_windows.announce_on_import()
