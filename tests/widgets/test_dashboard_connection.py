"""The dashboard behind a proxy that adds a path prefix and TLS, and whose connections get cut."""

import contextlib
import datetime
import socket
import socketserver
import ssl
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.widgets.dashboard.server import dashboard_of
from tests import browser
from tests.browser import press
from tests.helpers import wait_until

pytestmark = pytest.mark.slow

PREFIX = "/user/x/proxy/8000"


def self_signed_context():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=proxy")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    Path("proxy.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("proxy.pem")
    return context


class Proxy(socketserver.ThreadingTCPServer):
    """Serves a port of loopback under `PREFIX`, over TLS, as JupyterHub's proxy would."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.port, self.tls = port, self_signed_context()
        self.outside, self.state = [], "up"  # Or "cut", which closes, or "silent", which doesn't.


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with (
            contextlib.suppress(OSError),
            proxy.tls.wrap_socket(self.request, server_side=True) as page,
            socket.create_connection(("127.0.0.1", proxy.port)) as dashboard,
        ):
            page.settimeout(0.01)
            dashboard.settimeout(0.01)
            while proxy.state != "cut":
                for source, target in ((page, dashboard), (dashboard, page)):
                    with contextlib.suppress(TimeoutError):
                        if not (data := source.recv(2**20)):
                            return
                        if proxy.state == "up":
                            target.settimeout(None)
                            target.sendall(self.without_prefix(data))
                            target.settimeout(0.01)

    def without_prefix(self, data):
        if data.startswith(b"GET ") and not data.startswith(f"GET {PREFIX}/".encode()):
            self.server.outside.append(data.split()[1])
        return data.replace(f"GET {PREFIX}".encode(), b"GET ", 1)


@contextlib.contextmanager
def proxied(url):
    """A proxy to an address, and that address through it."""
    parts = urlsplit(url)
    with Proxy(parts.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy, f"https://127.0.0.1:{proxy.server_address[1]}{PREFIX}/?{parts.query}"
        finally:
            proxy.state = "cut"
            proxy.shutdown()


def test_it_reconnects_through_a_proxy_and_never_takes_a_lost_connection_for_the_end():
    session = rp.Session(robot="stub", suite="stub_basket", task=0, planner="oracle")
    with (
        session,
        proxied(dashboard_of(session, 0).ticket()) as (proxy, url),
        browser.open_page(ignore_https_errors=True) as page,
    ):
        sockets = []
        page.on("websocket", lambda opened: sockets.append(opened.url))
        page.clock.install()
        page.goto(url)
        notice, step = page.get_by_role("alert"), page.get_by_role("button", name="Step")
        press(page, "Start paused")
        expect(page.locator(".rp-title")).to_contain_text("1.")
        assert sockets[0].startswith("wss://")

        words = page.get_by_label("Words for the planner")
        words.press_sequentially("Half a thou")
        proxy.state = "cut"
        expect(notice).to_contain_text("Disconnected")
        expect(step).to_be_disabled()
        expect(page.locator("button:enabled, input:enabled, select:enabled")).to_have_count(0)
        expect(page.get_by_text("paused before call")).to_be_hidden()

        session.latest_run.step()  # The run goes on while the page can't see it.
        proxy.state = "up"
        expect(notice).to_have_count(0)
        expect(page.locator(".rp-title")).to_contain_text("2.")
        expect(page.locator('[data-n="1"]')).to_be_attached()
        steps = session.result.steps
        expect(page.locator(".rp-cameras")).to_have_attribute("data-state", f"{steps} {steps}")
        expect(words).to_have_value("Half a thou")
        step.click()
        wait_until(lambda: len(session.trace) == 2)

        proxy.state = "silent"  # As when a laptop loses its network: nothing closes.
        page.clock.fast_forward(10_000)
        expect(notice).to_contain_text("Disconnected")
        proxy.state = "cut"
        count = len(sockets)
        while len(sockets) == count:
            page.wait_for_timeout(100)
        proxy.state = "up"
        expect(step).to_be_enabled()

        session.close()
        expect(notice).to_contain_text("The dashboard has stopped")
        assert not proxy.outside
        assert not [problem for problem in page.problems if "WebSocket" not in problem]


def test_it_lists_the_saved_runs_and_says_what_the_hidden_episode_is_doing():
    options = {"robot": "stub", "suite": "stub_basket", "task": 0, "planner": "oracle"}
    with rp.Session(**options, seed=7) as earlier:
        earlier.run()
    with rp.Session(**options) as session, browser.open_page() as page:
        page.goto(dashboard_of(session, 0).url)
        press(page, "Start paused")
        press(page, "Saved runs")
        expect(page.get_by_text("This episode: paused before call 1")).to_be_visible()
        page.get_by_text("seed 7").click()
        expect(page.locator(".rp-verdict:visible")).to_contain_text("solved, finish(success)")
        expect(page.locator(".rp-folder:visible")).to_contain_text(earlier.output_dir.name)
        press(page, "This episode")
        press(page, "Step")
        wait_until(lambda: len(session.trace) == 1)
        assert not page.problems
