"""A client for RPent's servers: JSON by `POST /call`, with arrays in base64."""

import base64
import json
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

import numpy as np

from rpent_nb._util import redaction
from rpent_nb._util.arrays import Image
from rpent_nb._util.images import png
from rpent_nb._util.sanitize import printable
from rpent_nb._util.tls import tls_context
from rpent_nb.config.model_endpoint import proxy_for
from rpent_nb.errors import ToolError, format_error

T = TypeVar("T")
ShouldStop: TypeAlias = Callable[[], bool]
"""A callback that returns true when a wait should be abandoned."""

MAX_REPLY_BYTES = 2**23
_MAX_QUOTE_CHARS = 300  # How much of a server's text an error message quotes.
_POLL_S = 0.02
_TIMEOUT_FLAG = "--service-timeout-s"
_UNKNOWN_METHOD = re.compile(r"unknown (RPC )?method|Facade' object has no attribute", re.I)


class CallInterrupted(ToolError):  # noqa: N818 - it is a signal, not a fault
    """The tool call was interrupted while it waited for a model's answer."""


class CallRefused(ToolError):  # noqa: N818 - named like its neighbour
    """A server answered a call with an error of its own.

    Attributes:
        is_unknown_method: Whether it knows none of the methods that were tried.
    """

    is_unknown_method = False


def wait_for(
    work: Callable[[], T],
    label: str,
    timeout_s: float,
    should_stop: ShouldStop,
    timeout_flag: str = _TIMEOUT_FLAG,
) -> T:
    """Run slow work on another thread, so that a timeout or an interrupt can abandon it.

    Args:
        work: The function to run. Its result is returned, and its exceptions are raised here.
        label: What error messages call the thing that is awaited.
        timeout_s: The longest time to wait.
        should_stop: Polled during the wait.
        timeout_flag: The flag that sets `timeout_s`, for the error.

    Raises:
        CallInterrupted: If `should_stop` returns true.
        ToolError: If the time runs out.
    """
    outcome: futures.Future[T] = futures.Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    deadline = time.monotonic() + timeout_s
    threading.Thread(target=attempt, name="model-call", daemon=True).start()
    while not futures.wait([outcome], _POLL_S).done:
        if should_stop():
            raise CallInterrupted(f"{label} had not answered when the call was interrupted.")
        if time.monotonic() > deadline:
            raise ToolError(f"{label} gave no answer in {timeout_s:g} s ({timeout_flag}).")
    return outcome.result()


def png_base64(image: Image) -> str:
    """Return an RGB image as the servers take it: a PNG file, in base64."""
    return base64.b64encode(png(image)).decode()


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"__ndarray__": data, "dtype": str(array.dtype), "shape": array.shape}


def _decode_array(value: dict[str, Any]) -> Any:
    if "__npscalar__" in value:
        return value["__npscalar__"]
    if "__ndarray__" not in value:
        return value
    kind = np.dtype(str(value.get("dtype")))
    if kind.kind not in "biuf":
        raise ValueError(f"an array holds {kind}, not numbers")
    data = base64.b64decode(value["__ndarray__"], validate=True)
    return np.frombuffer(data, kind).reshape(value.get("shape", -1))


class RpcClient:
    """A client for one server.

    Every failure raises a `ToolError` that names the server and contains no credentials.

    Args:
        name: What error messages call the model, or whatever else it serves.
        url: The server's address. A user and password in it are sent as basic authentication.
        timeout_s: The longest time to wait for each reply.
        should_stop: Returns true when the wait for a reply should be abandoned.
        kind: What error messages call the server, after `name`.
        timeout_flag: The flag that sets `timeout_s`.

    Attributes:
        label: Names the server, as the subject of a sentence.
    """

    def __init__(
        self,
        name: str,
        url: str,
        timeout_s: float,
        should_stop: ShouldStop = lambda: False,
        *,
        kind: str = "service",
        timeout_flag: str = _TIMEOUT_FLAG,
    ) -> None:
        self._url = url
        self._timeout_s, self._timeout_flag = timeout_s, timeout_flag
        self._should_stop = should_stop
        self.label = f"The {name} {kind} at {redaction.public_url(url)}"

    def call(self, methods: Sequence[str], /, *args: Any, **kwargs: Any) -> Any:
        """Call the first of `methods` that the server knows, and return its result."""
        errors = []
        for method in methods:
            reply = self._request({"method": method, "args": args, "kwargs": kwargs})
            if reply["ok"]:
                return reply.get("result")
            error = str(reply.get("error") or "it gave no reason")
            if error.startswith("Traceback"):  # Its last line says what went wrong.
                error = error.strip().rpartition("\n")[2]
            errors.append(error)
            if "method" not in error.lower() and method not in error:
                break
        refusal = CallRefused(*self.error("failed", "; then ".join(errors)).args)
        refusal.is_unknown_method = all(map(_UNKNOWN_METHOD.search, errors))
        raise refusal

    def error(self, problem: str, detail: object) -> ToolError:
        """Build an error that names the service and the problem, and quotes `detail` redacted."""
        text = printable(redaction.redact(str(detail), redaction.credentials_in(self._url)))
        text = text if len(text) <= _MAX_QUOTE_CHARS else f"{text[:_MAX_QUOTE_CHARS]}..."
        return ToolError(f"{self.label} {problem}: {text.removesuffix('.')}.")

    def _request(self, request: dict[str, Any]) -> dict[str, Any]:
        body = json.dumps(request, default=_encode_array).encode()
        status, raw = wait_for(
            lambda: self._post(body),
            self.label,
            self._timeout_s,
            self._should_stop,
            self._timeout_flag,
        )
        try:
            reply, problem = json.loads(raw, object_hook=_decode_array), "it has no field ok"
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError) as error:
            reply, problem = None, format_error(error)
        ok = reply.get("ok") if isinstance(reply, dict) else None
        if status != 200 and ok is not False:
            text = raw.decode(errors="replace").strip() or "it sent no text"
            raise self.error(f"answered HTTP {status} to POST /call", text)
        if not isinstance(ok, bool):
            raise self.error("sent a malformed reply", problem)
        return reply

    def _post(self, body: bytes) -> tuple[int, bytes]:
        """Send a request, and return the reply's status and body."""
        import httpx2  # It is slow to import, and most runs use no service.
        from socksio import SOCKSError  # httpx2 lets a SOCKS proxy's bad reply through as this.

        parts = urlsplit(self._url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=f"{parts.path}/call")
        # Uncompressed, so that the limit on a reply's size holds for what is kept in memory.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if token := redaction.basic_token(self._url):
            headers["Authorization"] = f"Basic {token}"
        raw = bytearray()
        try:
            transport = httpx2.HTTPTransport(verify=tls_context(), proxy=proxy_for(self._url))
            # `wait_for` gives up first, and this timeout ends the thread that it leaves behind.
            # Redirects are not followed: images and credentials go only where the user said.
            with (
                httpx2.Client(transport=transport, timeout=self._timeout_s + 1) as client,
                client.stream("POST", address.geturl(), content=body, headers=headers) as response,
            ):
                for chunk in response.iter_raw():
                    raw += chunk
                    if len(raw) > MAX_REPLY_BYTES:
                        break
        except (httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, ValueError) as error:
            raise self.error("can't be reached", str(error) or format_error(error)) from None
        if len(raw) > MAX_REPLY_BYTES:
            raise self.error("sent too much", f"the limit is {MAX_REPLY_BYTES:,} bytes")
        return response.status_code, bytes(raw)
