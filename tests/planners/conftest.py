import pytest

from rpent_nb.planners.common import retries


@pytest.fixture
def short_backoff(monkeypatch):
    """Retry at once where a server names no wait. A `Retry-After` is still waited out in full."""
    monkeypatch.setattr(retries, "_SHORTEST_WAIT_S", 0.01)
