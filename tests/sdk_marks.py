"""Marks for tests that are parametrized over planner backends."""

import pytest

SDK_BACKENDS = ("claude", "claude_code", "codex", "codex-relayed")


def sdks_slow(cases):
    """Return parametrize cases, with `slow` on each one that names a backend with an SDK binary."""
    marked = []
    for case in cases:
        values = case if isinstance(case, tuple) else (case,)
        marks = [pytest.mark.slow] if any(value in SDK_BACKENDS for value in values) else []
        marked.append(pytest.param(*values, marks=marks))
    return marked
