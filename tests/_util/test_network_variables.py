"""Proxy and certificate variables that were set for other programs never cause a traceback."""

import socketserver
import ssl
import threading

import pytest

import rpent_nb as rp
from rpent_nb._util.tls import tls_context
from rpent_nb.config.model_endpoint import proxy_for
from rpent_nb.planners.common.client import http_transport
from rpent_nb.robots.perception import rpc_client
from tests.helpers import FINISH, run, write


@pytest.mark.parametrize("file", ["missing.pem", "empty.pem", "."])
def test_unusable_certificates_give_way_to_the_systems(file, monkeypatch):
    write("empty.pem", "")
    monkeypatch.setenv("SSL_CERT_FILE", file)
    with pytest.warns(UserWarning, match="SSL_CERT_FILE.* can't be used"):
        assert tls_context().verify_mode == ssl.CERT_REQUIRED


@pytest.mark.filterwarnings("ignore:A file in SSL_CERT_FILE")
@pytest.mark.parametrize("backend", ["anthropic", "openai-chat"])
def test_a_local_model_is_reached_whatever_they_say(backend, session, monkeypatch):
    variables = {
        "ALL_PROXY": "socks4://[",
        "http_proxy": "::",
        "NO_PROXY": "::1,[fe80::/10],*.lab,,10.0.0.0/8",
        "SSL_CERT_FILE": "gone.pem",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert run(session, [FINISH], backend, no_images=True)[0].termination_reason == "finish"


@pytest.mark.parametrize("proxy", ["socks4://127.0.0.1:1", "http://127.0.0.1:x", "::"])
def test_a_malformed_proxy_is_a_clear_error(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    assert proxy_for("http://model.invalid")
    with pytest.raises(rp.UsageError, match="The proxy in http_proxy"):
        http_transport("http://model.invalid")
    with pytest.raises(rp.ToolError, match="can't be reached"):
        rpc_client.RpcClient("VLA", "http://model.invalid", 5, bool).call(["predict"])


def test_a_socks_proxy_that_speaks_http_is_a_clear_error(monkeypatch):
    class WrongProtocol(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(100)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), WrongProtocol) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"socks://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(rp.ToolError, match="can't be reached"):
            rpc_client.RpcClient("VLA", "http://model.invalid", 5, bool).call(["predict"])
