"""Build one kitchen and step it, which also fills Python's and Numba's caches.

Its arguments are the folder of `make_env.py`, and `official` or `stand-in`.
"""

import importlib
import sys


def main() -> None:
    """Raise whatever stops RoboCasa from running."""
    sys.path.insert(0, sys.argv[1])
    make_env = importlib.import_module("make_env").make_env
    env = make_env("OpenDrawer", "target", 0, stand_ins=sys.argv[2] == "stand-in")
    env.step([0.1] * env.action_dim)


if __name__ == "__main__":
    main()
