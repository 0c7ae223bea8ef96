"""RoboDojo's two arms, through its evaluation client: `PolicyServer` is the way in.

The names load on first use, because the command line imports this package for its flags.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpent_nb.robots.robodojo.policy_server import PolicyServer
    from rpent_nb.robots.robodojo.robot import RoboDojo
    from rpent_nb.robots.robodojo.serve import write_adapter

__all__ = ["PolicyServer", "RoboDojo", "write_adapter"]

_MODULES = {"PolicyServer": "policy_server", "RoboDojo": "robot", "write_adapter": "serve"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
