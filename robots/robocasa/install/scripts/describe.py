"""Print, as JSON, where RoboCasa is in this Python and the versions that decide its scenes."""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform

# The distributions that may provide each module.
_DISTRIBUTIONS = {
    "robocasa": ("rpent-robocasa365", "rlinf-robocasa365", "robocasa"),
    "robosuite": ("robosuite", "praxis-robosuite"),
    "mujoco": ("mujoco",),
    "numpy": ("numpy",),
}


def main() -> None:
    """Print the package's folder, the versions by module, and the modules that are missing."""
    folders, versions = {}, {"python": platform.python_version()}
    for module, distributions in _DISTRIBUTIONS.items():
        spec = importlib.util.find_spec(module)
        if spec and spec.origin:
            folders[module], versions[module] = os.path.dirname(spec.origin), "unknown"
            for name in reversed(distributions):
                with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                    versions[module] = importlib.metadata.version(name)
    missing = [module for module in _DISTRIBUTIONS if module not in folders]
    print(
        json.dumps({"package": folders.get("robocasa"), "versions": versions, "missing": missing})
    )


if __name__ == "__main__":
    main()
