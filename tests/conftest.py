import gc
import os
import re
import signal
import socketserver
import sys
import threading

import pytest
from hypothesis import settings
from IPython.core.interactiveshell import InteractiveShell

import rpent_nb as rp
from rpent_nb._util import heap
from rpent_nb.env.scene_pool import scene_pool
from rpent_nb.robots.arm_robot import ArmRobot
from rpent_nb.robots.robocasa.install import folders as robocasa_folders
from tests import scheduling
from tests.helpers import KNOWN, STUB, play_known

CACHE = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")

_open_scenes = {}  # The shared LIBERO sessions that this process holds, by fixture name.

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    # One cache of scenes for all the tests, which lasts between runs and is not the user's.
    os.environ["RPENT_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "scenes")
    os.environ.pop("RPENT_CACHE_MB", None)
    # RoboCasa stays where `make robocasa` put it, though each test has a home of its own.
    os.environ[robocasa_folders.ROOT_VARIABLE] = str(robocasa_folders.root())
    os.environ.pop(robocasa_folders.ASSETS_VARIABLE, None)
    # Tests run side by side, so threads for BLAS and rendering, each with a heap, only cost.
    os.environ.update(OPENBLAS_NUM_THREADS="1", LP_NUM_THREADS="0", MALLOC_ARENA_MAX="2")
    gc.set_threshold(20_000)  # Collecting garbage less often saves time.
    # No test, and no process or kernel that one starts, may see a real key or endpoint.
    for name in list(os.environ):
        if re.match(r"ANTHROPIC_|OPENAI_|CLAUDE|CODEX_|CELL_TIMEOUT_S$|MAX_BUDGET_USD$", name):
            del os.environ[name]
    # A shell starts background jobs with SIGINT ignored, and the Ctrl-C tests would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """A process for each core, up to four, and one more for the tests that wait."""
    cores = yield
    return min(cores, 4) + 1


def pytest_xdist_make_scheduler(config, log):
    return scheduling.Scheduler(config, log) if config.getvalue("dist") == "loadgroup" else None


def pytest_testnodedown(node):
    """End a process that has finished. pytest-xdist would keep it, and its memory, to the end."""
    node.ensure_teardown()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if scheduling.shared_scenes(item) or item.get_closest_marker("on_libero"):
            item.add_marker(pytest.mark.slow)
    scheduling.arrange(items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """Close each shared scene after its last test."""
    try:
        return (yield)
    finally:
        needed = scheduling.shared_scenes(nextitem) if nextitem else set()
        if unneeded := _open_scenes.keys() - needed:
            for name in unneeded:
                _open_scenes.pop(name).close()
            gc.unfreeze()
            _free_memory()


def _free_memory():
    scene_pool.close()
    gc.collect()
    gc.freeze()  # Most of what is left is modules. Scanning them again took a fifth of the time.
    heap.malloc_trim()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with heap.gc_paused():
        return (yield)


@pytest.fixture(autouse=True)
def _quick_tests_load_no_mujoco_scene(request, monkeypatch):
    def refuse(self, task):
        raise AssertionError("This test loads a MuJoCo scene. Mark it slow, or use the stub robot.")

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(ArmRobot, "load", refuse)


@pytest.fixture(autouse=True)
def _scratch_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home, so that no SDK finds a real login."""
    monkeypatch.setenv("XDG_CACHE_HOME", CACHE)  # Mesa's compiled shaders stay where they are.
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def shell(monkeypatch):
    """An IPython shell in this process. It is gone afterwards, as it changes what a panel does."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # A shell replaces it.
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


@pytest.fixture(scope="session")
def _trap():
    caught = []

    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.settimeout(1)
            caught.append(self.request.recv(100))

    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", caught
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_provider_is_contacted(_trap, monkeypatch):
    """HTTPS goes to a proxy that passes nothing on, and fails the test."""
    url, caught = _trap
    caught.clear()
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, url)
    yield
    assert not caught, "Something tried to leave this machine."


@pytest.fixture(autouse=True, scope="module")
def _spare_scenes_are_freed():
    """Free the scenes after each test file. Each takes half a gigabyte."""
    yield
    _free_memory()


def _shared_scene(name, tmp_path_factory, **options):
    if name not in _open_scenes:
        folder = tmp_path_factory.mktemp("scene") / "run"
        _open_scenes[name] = rp.Session(**options, output_dir=folder)
    return _open_scenes[name]


@pytest.fixture(scope="module")
def _floor(tmp_path_factory):
    return _shared_scene("_floor", tmp_path_factory, **KNOWN)


@pytest.fixture(scope="module")
def _table(tmp_path_factory):
    return _shared_scene("_table", tmp_path_factory, suite="libero_goal", task=7, perception="sim")


@pytest.fixture
def session(request, tmp_path_factory):
    """A new episode that `KNOWN_CALLS` solve: on the stub robot, or on LIBERO for `on_libero`."""
    if not request.node.get_closest_marker("on_libero"):
        with rp.Session(**STUB, output_dir=tmp_path_factory.mktemp("stub") / "run") as session:
            yield session
        return
    session = request.getfixturevalue("_floor")
    session.reset(seed=0)
    yield session
    if session.latest_run:  # One that a failed test left paused would fail every later test.
        session.latest_run.stop()
    session._change_tools(tools=[], disabled_tools=[])


@pytest.fixture
def table(_table):
    """A new episode of "turn on the stove", which has fixtures, with the simulator's masks."""
    _table.reset(seed=0)
    return _table


@pytest.fixture
def solved(session):
    """The known task, solved by a person."""
    play_known(session)
    return session
