"""What options need from each other and from this machine, checked before anything slow starts."""

import importlib.util
from collections.abc import Callable
from typing import Any

from rpent_nb._util import files, plugins
from rpent_nb.config.options import ENDPOINTS, Options
from rpent_nb.errors import RPentError, UsageError, format_error, short_repr

SAM_INSTALL = 'pip install ".[sam]", in a clone of rpent-nb'


def check_requirements(options: Options) -> None:
    """Raise `UsageError` unless the models and the memory that options name could be used."""
    perception, memory = options.perception, options.memory_dir
    if (endpoint := f"{perception}_endpoint") in ENDPOINTS and not getattr(options, endpoint):
        raise UsageError(f"--perception {perception} needs --{perception}-endpoint HOST:PORT.")
    if perception == "sam2":
        for package in ("torch", "transformers"):
            if not importlib.util.find_spec(package):
                raise UsageError(f"--perception sam2 needs {package}. Run: {SAM_INSTALL}")
    if options.vla is not None:
        if options.vla_endpoint:
            raise UsageError("Give --vla or --vla-endpoint, not both.")
        vla_function(options.vla)
    if memory and options.memory_access == "read" and not memory.is_dir():
        raise UsageError(
            f"There is no memory to read: no such folder as {files.relative_to_cwd(memory)}. With "
            "--memory-access write, a planner's first note makes it."
        )


def vla_function(vla: Any) -> Callable[[dict[str, Any]], Any]:
    """The function that the option `vla` is, or names. Raises `UsageError` if there is none."""
    try:
        function = plugins.find_object(vla, "function") if isinstance(vla, str) else vla
    except RPentError:
        raise
    except Exception as error:  # Somebody else's code: anything may go wrong in it.
        raise UsageError(f"Can't load the VLA {short_repr(vla)}: {format_error(error)}") from error
    if isinstance(function, type) or not callable(function):
        raise UsageError(
            f"The VLA {short_repr(vla)} must be a function, or an object that acts as one."
        )
    return function
