import os
import pty
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import psutil
import pytest

import rpent_nb as rp
from rpent_nb._util import signals
from tests.helpers import RPENT, STUB_FLAGS, planner, wait_until, write

WAITER = """import asyncio, pathlib
import rpent_nb as rp
class Waiter(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("python", code="robo.set_gripper(1, 2)")
        pathlib.Path("waiting").touch()
        await asyncio.sleep(600)
"""
SCRIPT = """import rpent_nb as rp
rp.sweep(robot="stub", suite="stub_basket", tasks=0, seeds=0, planner="waiter.py:Waiter",
         policy_mode="code", output_dir="sw")
print("It went on.")
"""


@pytest.fixture
def default_handlers():
    before = {n: signal.signal(n, signal.SIG_DFL) for n in (signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_repeated_signal_does_not_cut_the_clean_up_off(default_handlers, number):
    steps = []

    def work():
        with signals.stop_on_signals(), signals.stop_on_signals():
            try:
                signal.raise_signal(number)
            except KeyboardInterrupt:
                signal.raise_signal(number)
                steps.append("cleaned up")

    with pytest.raises(SystemExit) as caught:
        work()
    assert (caught.value.code, steps) == (128 + number, ["cleaned up"])
    assert signal.getsignal(number) is signal.SIG_DFL


def test_an_ignored_or_handled_signal_and_other_threads_are_left_alone(default_handlers):
    seen = []

    def look():
        with signals.stop_on_signals():
            seen.append(signal.getsignal(signal.SIGTERM))

    (thread := threading.Thread(target=look)).start()
    thread.join()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: seen.append("handled"))
    with signals.stop_on_signals():
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
    assert seen == [signal.SIG_DFL, "handled"]
    assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN


def wait_for_the_planner(process):
    """Return the process's descendants, once its planner waits."""
    wait_until(lambda: Path("waiting").exists() or process.poll() is not None)
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    return children


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_run_whose_terminal_closes_is_stopped(default_handlers):
    write("waiter.py", WAITER)
    flags = ["--planner", "waiter.py:Waiter", "--policy-mode", "code", "--output-dir", "run"]
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([RPENT, *STUB_FLAGS, *flags], **streams, start_new_session=True) as run:
        os.close(theirs)
        children = wait_for_the_planner(run)
        os.close(ours)
        os.killpg(run.pid, signal.SIGHUP)
    assert (run.returncode, rp.load("run").result.termination_reason) == (130, "stopped")
    wait_until(lambda: all(map(has_ended, children)))


def test_a_scripts_sweep_is_stopped_when_a_scheduler_signals_all_its_processes(default_handlers):
    write("waiter.py", WAITER)
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", SCRIPT], **pipes) as script:
        children = wait_for_the_planner(script)
        for process in (*reversed(children), script):
            if process is script or not has_ended(process):
                process.terminate()
        output, errors = script.communicate(timeout=60)
    assert (script.returncode, output, b"Traceback" in errors) == (143, b"", False)
    (record,) = rp.load_sweep("sw").records
    assert [attempt.termination_reason for attempt in record.attempts] == ["stopped"]
    wait_until(lambda: all(map(has_ended, children)))


def test_a_scripts_run_is_stopped(default_handlers, session):
    def wait_for_the_signal(toolkit):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGHUP)
        wait_until(toolkit.require_running)

    with pytest.raises(SystemExit, match="129"):
        session.run(planner=planner(wait_for_the_signal))
    assert rp.load(session.output_dir).result.termination_reason == "stopped"


@pytest.mark.parametrize("waiting", ["wait", "next"])
def test_a_signal_that_another_thread_receives_ends_a_wait(default_handlers, session, waiting):
    main, interrupted, in_time = threading.main_thread().ident, threading.Event(), []

    def signal_this_thread(toolkit):
        wait_until(lambda: is_blocked_in(sys._current_frames()[main], waiting))
        time.sleep(0.05)  # From the frame to the lock itself.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        in_time.append(interrupted.wait(60))

    run = session.start(planner=planner(signal_this_thread))
    with pytest.raises(SystemExit, match="143"), signals.stop_on_signals():
        getattr(run, waiting)()
    interrupted.set()
    run.wait(120)
    assert in_time == [True]


def is_blocked_in(frame, method):
    """Whether a thread's innermost frame waits for a lock, inside a method of `Run`."""
    names = [frame.f_code.co_qualname for frame, _ in traceback.walk_stack(frame)]
    return names[0] == "Condition.wait" and f"Run.{method}" in names
