"""On Windows, each way in gives one message about WSL. The platform is simulated."""

import sys

import pytest

from tests.helpers import RPENT, run_process, write

# Python imports this module as it starts.
AS_ON_WINDOWS = """
import sys
sys.platform = "win32"
sys.modules.update(fcntl=None, resource=None, termios=None)
"""


@pytest.fixture
def on_windows(tmp_path):
    write(tmp_path / "sitecustomize.py", AS_ON_WINDOWS)
    return lambda *words: run_process(*words, PYTHONPATH=str(tmp_path))


@pytest.mark.parametrize("command", [[RPENT], [sys.executable, "-m", "rpent_nb"]])
def test_the_command_ends_with_one_line(on_windows, command):
    done = on_windows(*command, "tasks")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "WSL" in line


def test_the_import_warns(on_windows):
    done = on_windows(sys.executable, "-c", "import rpent_nb")
    assert done.returncode == 0
    assert "WSL" in done.stderr


@pytest.mark.parametrize("use", ["Session()", "load_ipython_extension(None)"])
def test_any_use_is_a_setup_error(on_windows, use):
    done = on_windows(sys.executable, "-c", f"import rpent_nb; rpent_nb.{use}")
    assert "SetupError: rpent-nb does not run on Windows" in done.stderr.splitlines()[-1]
