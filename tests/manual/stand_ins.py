"""What a reader brings: a model, services, a Hub and Ray on loopback, and RPent's plans."""

import contextlib
import http.client
import http.server
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from rpent_nb.testing import ScriptedServer
from tests.helpers import refusing_url, wait_until, write
from tests.hub import published_memory, stand_in_hub
from tests.manual.model import answer
from tests.manual.reader import kill_tree
from tests.planners.flash.test_rpent_import import PLAN, their_files
from tests.services import from_png, serving, to_png

_PORT = r"""["'= :]+(?:http://)?(?:127\.0\.0\.1|localhost):(\d+)"""


@contextlib.contextmanager
def standing_in(code):
    """Serve what a page's code names, and give the variables that lead there."""
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(ScriptedServer(answer))
        address, key = urlsplit(model.url).netloc, {"x-api-key": model.api_key}
        url = stack.enter_context(_forwarding(0, address, key))
        for port in set(re.findall(f"base[-_]url{_PORT}", code, re.I)):
            stack.enter_context(_forwarding(int(port), address, key))
        services = stack.enter_context(serving(_SERVICES))
        for port in set(re.findall(f"endpoint{_PORT}", code)):
            stack.enter_context(_forwarding(int(port), services.address, {}))
        for folder in set(re.findall(r"""(?:flash import |import_plans\(["'])(\w[\w/-]*)""", code)):
            _write_rpents_plan(Path(folder).absolute())
        if re.search("memory[-_](profile|repo|version)|memory sync", code):
            cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(stand_in_hub(cache)).publish(published_memory())

        variables = {}
        for provider in ("ANTHROPIC", "OPENAI", "CODEX"):
            variables[f"{provider}_BASE_URL"] = f"{url}/v1" if provider == "OPENAI" else url
            if f"{provider}_BASE_URL" not in code:  # Else the page must say if a key is needed.
                variables[f"{provider}_API_KEY"] = "scripted-key"
        if re.search("ray[-_]address", code):
            variables |= stack.enter_context(_cluster())
        yield variables


@contextlib.contextmanager
def _forwarding(port, address, headers):
    """Pass requests on with more headers, so that a page may choose its port and its key."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            theirs = {name.lower(): value for name, value in self.headers.items()}
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request(self.command, self.path, body, theirs | headers)
                reply = connection.getresponse()
                with contextlib.suppress(ConnectionError):
                    self.send_response_only(reply.status)
                    for header in reply.getheaders():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply.read())

        do_GET = do_POST = forward  # noqa: N815

    # A port that is taken fails the page before it can send anything to another's server.
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _write_rpents_plan(folder):
    with tempfile.TemporaryDirectory() as elsewhere, contextlib.chdir(elsewhere):
        their_files()
        shutil.copytree(Path(PLAN).parent, folder)


def _segment(image_base64, **_):
    mask = np.zeros(from_png(image_base64).shape[:2], bool)
    low, high = len(mask) * 7 // 16, len(mask) * 9 // 16
    mask[low:high, low:high] = True
    box = [low, low, high, high]
    return {"found": True, "score": 0.9, "box": box, "mask_png_base64": to_png(mask)}


def _ground(image_base64, **_):
    height, width = from_png(image_base64).shape[:2]
    return {"point_xy": [width / 2, height / 2], "image_size": [width, height]}


def _predict(*_):
    return np.tile(np.float32([0, 0, 0.2, 0, 0, 0, -1]), (1, 5, 1))


_SERVICES = {"sam3.segment": _segment, "molmo.ground": _ground, "vla.predict": _predict}


@contextlib.contextmanager
def _cluster():
    """With `RAY_ADDRESS`, the address `auto` means this cluster and no other on the machine."""
    # With this file, Ray's head does not ask which cloud it is in.
    write(Path.home() / "ray_bootstrap_config.yaml", "provider: {type: local}")
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Everything stays on loopback.
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    words = ["ray", "start", "--head", "--block", f"--port={port}", "--num-cpus=2"]
    words += [f"--object-store-memory={2**27}", "--disable-usage-stats"]
    with tempfile.TemporaryDirectory() as folder, refusing_url() as nowhere:
        words += ["--include-dashboard=false", f"--temp-dir={folder}"]
        own = {"RAY_USAGE_STATS_REPORT_URL": nowhere, "PYTHONUNBUFFERED": "1"}
        with (log := Path(folder, "head.log")).open("w") as file:
            head = subprocess.Popen(
                words, stdout=file, stderr=file, env={**os.environ, **variables, **own}
            )
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text())
            yield variables | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
        finally:
            kill_tree(head.pid)
            head.wait()
