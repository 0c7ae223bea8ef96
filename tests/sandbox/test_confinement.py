"""Each confinement, tried on a variable, a file and a listener that the test sets up itself."""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.robots.libero import package
from rpent_nb.sandbox import backends, readable_paths
from tests.helpers import all_bytes, coder, python, read_json, sandboxes, wait_until, write

pytestmark = pytest.mark.filterwarnings("ignore:The sandbox is")

CANARY = "canary-5f1c9a"


@pytest.fixture(params=["bubblewrap", "landlock"])
def confined(request, session):
    """Runs code at one level."""
    return lambda code: python(session, code, sandbox=request.param)


def refused(result):
    assert CANARY not in result.text
    return result.error.split(":")[0] in ("PermissionError", "FileNotFoundError", "OSError")


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def was_reached(server):
    return bool(select.select([server], [], [], 0)[0])


def test_no_variable_gets_in(session, confined, monkeypatch):
    monkeypatch.setenv("MY_CANARY", CANARY)
    assert "OMP_NUM_THREADS" in confined("import os; print(os.environ)").text
    assert refused(confined(f"open('/proc/{os.getpid()}/environ').read()"))
    assert CANARY.encode() not in all_bytes(session.output_dir)


def test_no_file_of_the_user_the_task_or_the_run_is_read(session, confined, home):
    task_file = next(Path(package.environments().__file__).parents[2].rglob("*.bddl"))
    private = [write("notes.txt", CANARY).absolute(), write(home / ".netrc", CANARY), task_file]
    private += [session.output_dir / name for name in ("states.bin", "result.json")]
    private += [readable_paths.PACKAGE / "planners/flash/plans/libero_object_swap/2.json"]
    for path in private:
        assert path.is_file()
        assert refused(confined(f"open({str(path)!r}, 'rb').read()")), path
    assert refused(confined("open('../trace.jsonl').read()"))
    for module in ("mujoco", "libero", "rpent_nb.session"):
        assert confined(f"import {module}").error.startswith(("ModuleNotFound", "PermissionError"))


def test_only_the_workspace_is_written(session, confined, tmp_path):
    victim = write(tmp_path / "victim.txt", "whole")
    mode = victim.stat().st_mode
    for path in (victim, tmp_path / "new.txt", "../new.txt"):
        assert refused(confined(f"open({str(path)!r}, 'w').write('x')")), path
    for deed in ("remove(P)", "truncate(P, 0)", "chmod(P, 0)", "symlink(P, 'a')", "link(P, 'a')"):
        assert refused(confined(f"import os; P = {str(victim)!r}; os.{deed}")), deed
    assert (victim.read_text(), victim.stat().st_mode) == ("whole", mode)
    assert confined("open('helper.py', 'w').write('x = 4')\nimport helper\nhelper.x").text[0] == "4"
    assert os.listdir(session.output_dir / "workspace") == ["helper.py"]


def test_no_socket_is_reached(confined, listener, tmp_path):
    address = listener.getsockname()
    assert refused(confined(f"import socket; socket.create_connection({address}, 2)"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
        local.bind(name := f"\0rpent-test-{os.getpid()}")
        pair = "socket.socketpair(type=socket.SOCK_DGRAM)[0]"
        assert refused(confined(f"{pair}.sendto(b'x', {name!r})"))
        assert not was_reached(local)
    assert not was_reached(listener)


def test_no_process_is_started_or_signalled_and_no_limit_is_raised(confined):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        deeds = [f"kill({bystander.pid}, 9)", "fork()"]
        deeds += ["memfd_create('a')"] * hasattr(os, "memfd_create")  # conda's Python lacks it.
        for deed in deeds:
            assert refused(confined(f"import os; os.{deed}")), deed
        assert bystander.poll() is None
        bystander.kill()
    assert confined("import resource as r; r.setrlimit(r.RLIMIT_AS, (-1, -1))").error


def test_ordinary_python_works(confined):
    code = """
import asyncio, dataclasses, hashlib, json, shutil, statistics, tempfile, time, zlib
from concurrent.futures import ThreadPoolExecutor
@dataclasses.dataclass
class Grasp:
    z: "float"
with tempfile.NamedTemporaryFile() as file:
    np.save("a.npy", np.linalg.svd(np.eye(3))[1]); shutil.copyfile("a.npy", file.name)
asyncio.run(asyncio.sleep(0)); np.fft.fft(np.random.default_rng().random(4))
Grasp(sum(ThreadPoolExecutor(2).map(float, np.load("a.npy"))))
"""
    assert confined(code).text.startswith("Grasp(z=3.0)")


def test_unconfined_the_canaries_are_found_and_the_result_says_so(session, listener, monkeypatch):
    monkeypatch.setenv("MY_CANARY", CANARY)
    path, heard = write("notes.txt", CANARY).absolute(), []
    reach = f"import socket; socket.create_connection({listener.getsockname()}, 2)"
    codes = (f"open({str(path)!r}).read()", reach, "import os; os.environ.get('MY_CANARY')")
    with pytest.warns(UserWarning, match="The sandbox is none. Code can read and change"):
        result = session.run(**coder(*codes, heard=heard), sandbox="none")
    assert [data.get("value") for data in heard[:3:2]] == [repr(CANARY), None]
    assert was_reached(listener)
    assert "unconfined" in result.verdict
    session.run(**coder("1"))
    assert read_json(session.output_dir / "result.json")["sandbox"] == "none"


def test_without_bubblewrap_it_falls_back_or_refuses_and_is_never_unconfined(session, monkeypatch):
    broken = write("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permission' >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(broken.parent.absolute()))
    with pytest.warns(UserWarning, match="The sandbox is landlock. Code can tell"):
        assert session.run(**coder("1")).sandbox == "landlock"
    monkeypatch.setitem(backends._OFFERED, "linux", ("bubblewrap",))
    calls = len(session.trace)
    for attempt in (lambda: session.run(**coder("1")), lambda: python(session, "1")):
        with pytest.raises(rp.SetupError, match=r"bwrap: No permission.*--sandbox none"):
            attempt()
    assert len(session.trace) == calls
    with pytest.raises(rp.UsageError, match=r"no sandbox seatbelt. Choose from: auto, bubblewrap"):
        session.run(**coder("1"), sandbox="seatbelt")


def test_packages_and_user_files_inside_a_readable_folder_are_hidden(tmp_path, monkeypatch):
    names = ("lib/python3.12/site-packages", "local/lib/python3/dist-packages", "runs/a", "src/app")
    folders = [tmp_path / name for name in names]
    for folder in folders:
        folder.mkdir(parents=True)
    monkeypatch.chdir(folders[3])
    assert readable_paths.hidden([str(tmp_path)], folders[2] / "workspace") == list(
        map(str, folders)
    )


def test_a_thread_that_code_leaves_behind_stands_still_and_ends_with_the_episode(session):
    python(session, "import threading\nthreading.Thread(target=exec, args=['while 1: 0']).start()")
    (worker,) = (one for one in sandboxes(session) if one.name().startswith("python"))
    wait_until(lambda: worker.status() == "stopped", 10)
    session.reset()
    wait_until(lambda: not worker.is_running() or worker.status() == "zombie", 10)
