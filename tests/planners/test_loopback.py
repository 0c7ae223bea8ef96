import contextlib
import http.client
import json

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.planners.codex import loopback
from rpent_nb.planners.common import mcp_server

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60))


def message(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode()


def ask_and_leave(url):
    """What a terminated Codex does: its last request, and at once the end of its session."""
    headers = {
        "Authorization": "Bearer token",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
    }
    with connect(url) as asking, connect(url) as leaving:
        leaving.request("POST", "/mcp", message("initialize", **HELLO), headers)
        opened = leaving.getresponse()
        opened.read()
        headers["mcp-session-id"] = opened.headers["mcp-session-id"]
        asking.request("POST", "/mcp", message("ping"), headers)
        leaving.request("DELETE", "/mcp", headers=headers)
        return leaving.getresponse().status, b'"result"' in asking.getresponse().read()


def test_a_client_that_leaves_in_mid_request_causes_no_traceback(caplog):
    async def serve():
        app = mcp_server.make_server([], None).streamable_http_app()
        async with loopback.serve(app, "token") as url:
            return {ask_and_leave(url) for _ in range(20)}

    outcomes = AsyncThread(serve, "test").outcome.result(120)
    assert not caplog.records
    assert outcomes == {(405, True)}
