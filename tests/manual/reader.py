"""A terminal and a kernel. Each runs a step, and returns what went wrong, if anything did."""

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import time

import httpx2
import psutil
from jupyter_client.manager import start_new_kernel

LIMIT_S = 3600
_SERVED = re.compile(r"http://127\.0\.0\.1:\d+/\S*token=[\w-]+(?=\s)")


def kill_tree(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


class Terminal:
    """One bash. A command that serves a page is visited, and then gets Ctrl-C."""

    def __init__(self, folder):
        self._command, self._log = folder / "command.sh", folder / "command.log"
        self._bash = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._type("set -o pipefail; trap : INT")

    def run(self, text):
        self._command.write_text(text)
        self._log.write_text("")
        command, log = (shlex.quote(str(path)) for path in (self._command, self._log))
        self._type(f"source {command} </dev/null >>{log} 2>&1; echo $?")
        deadline, visited = time.monotonic() + LIMIT_S, False
        while not select.select([self._bash.stdout], [], [], 0.5)[0]:
            assert time.monotonic() < deadline, f"It never ended: {text}"
            if not visited and (served := _SERVED.search(self._log.read_text())):
                page = httpx2.get(served[0], follow_redirects=True, trust_env=False, timeout=60)
                page.raise_for_status()
                os.killpg(self._bash.pid, signal.SIGINT)
                visited = True
        status = self._bash.stdout.readline().strip()
        assert status, f"It ended the shell: {text}"
        if status == "0" or (visited and status == "130"):
            return None
        return f"{self._log.read_text()[-1500:]}Exit status {status}."

    def close(self):
        kill_tree(self._bash.pid)
        self._bash.communicate()

    def _type(self, line):
        print(line, file=self._bash.stdin, flush=True)


class Kernel:
    """One IPython kernel. An error in showing a value counts too."""

    def __init__(self):
        self._manager, self._client = start_new_kernel()

    def run(self, text):
        messages = []
        reply = self._client.execute_interactive(
            text,
            timeout=LIMIT_S,
            allow_stdin=False,
            stop_on_error=False,
            output_hook=messages.append,
        )
        errors = (one["content"] for one in [*messages, reply] if "ename" in one["content"])
        return next((f"{error['ename']}: {error['evalue']}" for error in errors), None)

    def close(self):
        self._client.stop_channels()
        pid = self._manager.provisioner.pid
        for child in psutil.Process(pid).children():
            kill_tree(child.pid)
        self._manager.shutdown_kernel(now=True)
