"""Parameters for tests that run on several backends, of which some start an SDK's binary."""

import pytest


def slow_if_sdk(names):
    """Return backends' or runtimes' names as parameters, with Claude Code's and Codex's `slow`."""
    return [
        pytest.param(name, marks=pytest.mark.slow) if name.startswith(("claude", "codex")) else name
        for name in names
    ]
