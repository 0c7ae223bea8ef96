"""What every online backend must do alike. test_in_a_kernel.py reruns a part in a kernel."""

import tempfile
import threading
from pathlib import Path

import psutil
import pytest

from tests import helpers
from tests.helpers import BACKENDS, PROFILE_OF
from tests.sdk_marks import sdks_slow


@pytest.fixture(params=sdks_slow(BACKENDS))
def name(request):
    return request.param


@pytest.fixture
def serve(name):
    """Start a server that holds the backend to its provider's rules."""
    return lambda script, api_key=None: helpers.strict_server(script, PROFILE_OF[name], api_key)


@pytest.fixture
def run(session, name):
    return lambda script, **options: helpers.run_strictly(
        session, script, PROFILE_OF[name], *BACKENDS[name], **{"no_images": True, **options}
    )


def held_resources():
    ours = psutil.Process()
    return {
        *ours.children(recursive=True),
        *(thread for thread in threading.enumerate() if "process_request" not in thread.name),
        *(one.laddr for one in ours.net_connections() if one.status == psutil.CONN_LISTEN),
        *Path(tempfile.gettempdir()).glob("rpent-*"),
    }


@pytest.fixture(autouse=True)
def _nothing_is_left_and_nothing_is_printed(session, tmp_path_factory, monkeypatch, capfd, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("tmp")))
    before = held_resources()
    yield
    assert held_resources() <= before
    assert capfd.readouterr() == ("", "")
    assert not [r for r in caplog.get_records("call") if not r.name.startswith("claude_agent_sdk")]
