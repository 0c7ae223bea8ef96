"""An HTTP server on loopback that answers like a model provider, from a script."""

import contextlib
import json
import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from rpent_nb.errors import format_error
from rpent_nb.testing.profiles import Complaint, find_profile
from rpent_nb.testing.protocols import DIALECTS, Dialect
from rpent_nb.testing.request import Protocol, Request
from rpent_nb.testing.script import Reply

_MAX_BODY_BYTES = 256 * 2**20
_BREAK_S = 0.2  # How long a broken reply waits before the connection is dropped.
_KEPT_HEADERS = ("anthropic-version", "anthropic-beta")


class ScriptedServer:
    """A local stand-in for a model provider, for testing planners without a key or a network.

    It speaks Anthropic Messages, OpenAI Responses and Chat Completions, streamed or not. It starts
    serving when it is created: use it in a `with` block, or call `close`.

    Args:
        script: Replies to give in order, or a function from a request to its reply. Once the
            replies run out, requests get HTTP 400.
        api_key: The key that requests must carry. By default, a random one.
        profile: The provider whose rules to enforce, and whose formats to reply in: `anthropic`,
            `openai`, `gemini`, `deepseek`, `openrouter`, `mistral`, `vllm`, `sglang`, `llama.cpp`
            or `ollama`. By default, only what every provider rejects is rejected.

    Attributes:
        url: The base URL, for all three protocols.
        api_key: The key that requests must carry.
        profile: The `Profile` in use.
        requests: Every authorised request so far.
        rejections: The error message for each request that broke a rule. Such a request gets HTTP
            400 (413 if it is too large), and uses up no reply of the script.

    Raises:
        UsageError: If the profile is unknown.
    """

    def __init__(
        self,
        script: Iterable[Reply] | Callable[[Request], Reply],
        api_key: str | None = None,
        *,
        profile: str | None = None,
    ) -> None:
        self.profile = find_profile(profile)
        self.rejections: list[str] = []
        self.api_key = api_key or f"scripted-{secrets.token_hex(16)}"
        self.requests: list[Request] = []
        self._script = script if callable(script) else _in_order(script)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True)
        self._thread.start()

    def options(
        self,
        backend: Protocol | Literal["chat", "claude_code", "codex"] | None = None,
        model: str | None = "",
    ) -> dict[str, Any]:
        """Return the options that point a run at this server: `s.run(**server.options())`.

        Args:
            backend: One of the `api` planner's prefixes, or the name of another planner. By
                default, the profile's first protocol, which is `anthropic` if there is no profile.
            model: The model's name, without a prefix. The default, "", takes one that the profile's
                provider serves, or `scripted` if there is no profile. None leaves the choice to the
                planner.

        Returns:
            The keywords `planner`, `model`, `base_url` and `api_key`.
        """
        backend = backend or self.profile.protocols[0]
        model = self.profile.model if model == "" else model
        planner: str = backend
        if backend in get_args(Protocol):
            planner, model = "api", f"{backend}:{model}"
        return {"planner": planner, "model": model, "base_url": self.url, "api_key": self.api_key}

    def close(self) -> None:
        """Stop serving, and free the port."""
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    def _reply_to(self, request: Request, size: int) -> Reply:
        with self._lock:
            self.requests.append(request)
            if size > self.profile.max_request_bytes:
                self.rejections.append("Request exceeds the maximum allowed number of bytes.")
                return Reply(self.rejections[-1], status=413)
            for check in self.profile.checks:
                if complaint := check(request):
                    self.rejections.append(complaint)
                    return Reply(complaint, status=400)
            reply = self._script(request)
        self._closing.wait(reply.delay_s)
        return reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ScriptedServer: {len(self.requests)} requests>"


def _in_order(script: Iterable[Reply]) -> Callable[[Request], Reply]:
    replies = iter(script)
    return lambda _: next(replies, Reply("The script has no more replies.", status=400))


class _Http(ThreadingHTTPServer):
    owner: ScriptedServer
    request_queue_size = 1024  # With the default of 5, a sweep's many connections would be dropped.


class _Handler(BaseHTTPRequestHandler):
    server: _Http

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The client gave up, or was ended.
            super().handle()

    def do_GET(self) -> None:
        # Codex tries a WebSocket first. This status makes it go on over HTTP at once.
        status = 426 if "Upgrade" in self.headers else 404
        self._refuse(Reply("Only POST is served.", status=status))

    def do_POST(self) -> None:
        try:
            self._answer()
        except Exception as error:  # A bad request or a broken script: tell the client.
            self._refuse(Reply(format_error(error), status=400))

    def _answer(self) -> None:
        owner = self.server.owner
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= _MAX_BODY_BYTES:
            return self._refuse(Reply(f"The limit is {_MAX_BODY_BYTES} bytes.", status=413))
        raw = self.rfile.read(length)
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "")
        if not secrets.compare_digest(key.removeprefix("Bearer ").encode(), owner.api_key.encode()):
            return self._refuse(Reply("Wrong API key.", status=401))
        dialect = DIALECTS.get(urlsplit(self.path).path.removeprefix("/v1"))
        served = [
            path for path, other in DIALECTS.items() if other.protocol in owner.profile.protocols
        ]
        if dialect is None or dialect.protocol not in owner.profile.protocols:
            return self._refuse(Reply(f"The paths are: {', '.join(served)}.", status=404))
        headers = {name: self.headers[name] for name in _KEPT_HEADERS if name in self.headers}
        request = Request(dialect.protocol, json.loads(raw), headers)
        return self._reply(owner._reply_to(request, length), request, dialect)

    def _reply(self, reply: Reply, request: Request, dialect: Dialect) -> None:
        profile = self.server.owner.profile
        whole = dialect.whole(reply, request, profile)
        if not reply.has_usage:
            del whole["usage"]
        if reply.fault or reply.status != 200:
            complaint = Complaint(reply.status, reply.text)
            if reply.fault:
                complaint = profile.complaint(reply.fault)
            if not reply.in_band:
                body = json.dumps(profile.error_body(complaint, request.protocol))
                return self._send(replace(reply, status=complaint.status), "application/json", body)
            whole = dialect.failure(complaint, whole, profile)
            reply = replace(reply, status=200)
        if request.body.get("stream"):
            return self._send(reply, "text/event-stream", dialect.stream(whole))
        return self._send(reply, "application/json", json.dumps(whole))

    def _refuse(self, reply: Reply) -> None:
        error = {"type": "error", "error": {"type": "scripted_error", "message": reply.text}}
        self._send(reply, "application/json", json.dumps(error))

    def _send(self, reply: Reply, kind: str, text: str) -> None:
        content = text.encode()
        self.send_response(reply.status)
        headers = {"Content-Type": kind, "Content-Length": len(content), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if reply.broken else content)
        if reply.broken:  # A client that sees the break at once discards what came before it.
            self.server.owner._closing.wait(_BREAK_S)

    def log_message(self, format: str, *args: Any) -> None:
        """Suppress the default log line for each request."""
