import contextlib

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

from rpent_nb.testing import Reply, ScriptedServer, call
from tests.exhaustive import exhaustive_except
from tests.helpers import BACKENDS, FINISH, LOOK, ROOT, STUB, sdk_processes, wait_until

pytestmark = pytest.mark.slow

# One backend of each online planner. The others differ from these only in what they send.
PLANNERS = ("anthropic", "claude_code", "codex")
# The conformance tests that a kernel's running event loop, threads and signal handlers can change.
# Each also checks that no thread, process or port is left, and that nothing is printed. The others
# are about what a request or a reply holds, and end a run by the same paths as these.
KERNEL_SENSITIVE = (
    # A whole run, which ends normally, with images drawn on another thread.
    "test_the_task_is_solved_from_the_same_prompts_tools_and_images",
    # Cancelling the planner's loop from a cell, and from a timer.
    "test_a_stop_halts_the_arm_and_the_session_goes_on",
    "test_a_server_that_never_answers_is_stuck_at_the_timeout",
    # A cell that blocks on a paused run, and one that starts a second run from it.
    "test_a_person_steps_edits_rejects_moves_speaks_and_stops",
    "test_a_fork_goes_on_with_the_backends_own_history",
    # An exception that leaves the planner's loop, and a subprocess that dies under it.
    "test_a_refused_connection_names_the_address",
    "test_a_killed_sdk_process_ends_as_an_error",
)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def execute(self, code):
        printed = []
        reply = self.client.execute_interactive(
            code,
            timeout=900,
            output_hook=lambda one: printed.append(one["content"].get("text", "")),
        )["content"]
        assert reply["status"] == "ok", "".join([*printed, *reply["traceback"]])

    def interrupt(self, code, when):
        request = self.client.execute(code, stop_on_error=False)
        wait_until(when)
        self.manager.interrupt_kernel()
        replies = iter(lambda: self.client.get_shell_msg(timeout=60), None)
        reply = next(one for one in replies if one["parent_header"]["msg_id"] == request)
        assert reply["content"]["ename"] == "KeyboardInterrupt"

    def children(self):
        return sdk_processes(self.manager.provisioner.pid)


@pytest.fixture
def kernel(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A killed kernel leaves its temporary folders.
    manager, client = start_new_kernel()
    try:
        kernel = Kernel(manager, client)
        if request.param == "nest_asyncio":
            kernel.execute("import nest_asyncio; nest_asyncio.apply()")
        kernel.execute("import threading, time, rpent_nb as rp")
        kernel.execute(f"s = rp.Session(**{STUB}, no_images=True)")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    "kernel", exhaustive_except(["plain", "nest_asyncio"], "plain"), indirect=True
)
def test_the_planners_work_in_a_kernel(kernel, tmp_path):
    """One kernel serves all three checks, because importing the SDKs takes it several seconds."""
    check_a_cells_tool_and_interrupts(kernel, PLANNERS)
    check_the_kernel_sensitive_conformance_tests(kernel, tmp_path)
    check_that_sdk_processes_die_with_the_kernel(kernel)


@pytest.mark.parametrize("kernel", ["nest_asyncio"], indirect=True)
def test_a_planner_works_on_a_patched_event_loop(kernel):
    check_a_cells_tool_and_interrupts(kernel, ["anthropic"])


def check_the_kernel_sensitive_conformance_tests(kernel, tmp_path):
    suite = ROOT / "tests/planners/conformance"
    source = "".join(path.read_text() for path in suite.glob("test_*.py"))
    assert [name for name in KERNEL_SENSITIVE if f"def {name}(" not in source] == []
    other_backends = " or ".join(f"[{name}" for name in BACKENDS if name not in PLANNERS)
    flags = [str(suite), "-q", "-n0", "--tb=short", f"--basetemp={tmp_path / 'inner'}"]
    flags += ["-p", "no:cacheprovider", "-p", "no:faulthandler", "-m", "not on_libero"]
    flags += ["-k", f"({' or '.join(KERNEL_SENSITIVE)}) and not ({other_backends})"]
    kernel.execute(f"import pytest\nassert pytest.main({flags}) == 0")


def check_a_cells_tool_and_interrupts(kernel, backends):
    kernel.execute("@s.tool\ndef double(number: int):\n    return 2 * number")
    for name in backends:
        with ScriptedServer([call("double", number=21), FINISH]) as server:
            kernel.execute(f"s.run(**{server.options(*BACKENDS[name])})")
            assert '{"result": 42}' in server.requests[1].tool_results[0]
        # In the foreground, an interrupt stops the run and the session goes on.
        with ScriptedServer([Reply(delay_s=120)]) as server:
            options = server.options(*BACKENDS[name])
            kernel.interrupt(f"s.run(**{options})", lambda: server.requests)
            assert not kernel.children()
            kernel.execute(
                "assert s.result.termination_reason == 'stopped' and s.robo.release()\n"
                "assert 'rpent-planner' not in str(threading.enumerate())"
            )
        # In the background, a run is not harmed by an interrupt of another cell.
        with ScriptedServer([Reply(calls=LOOK.calls, delay_s=1), FINISH]) as server:
            options = server.options(*BACKENDS[name])
            kernel.interrupt(f"run = s.start(**{options}); time.sleep(60)", lambda: server.requests)
            kernel.execute(
                "assert run.wait(60).termination_reason == 'finish', s.result.planner_error"
            )


def check_that_sdk_processes_die_with_the_kernel(kernel):
    with ScriptedServer([Reply(delay_s=120)] * 2) as server:
        kernel.execute(
            f"threading.Thread(target=rp.check_llm, kwargs={server.options('codex')}).start()\n"
            f"run = s.start(**{server.options('claude_code')})"
        )
        wait_until(lambda: len(server.requests) == 2)
        children = kernel.children()
        assert len(children) == 2
        psutil.Process(kernel.manager.provisioner.pid).kill()
        wait_until(lambda: not any(map(alive, children)), seconds=10)


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
