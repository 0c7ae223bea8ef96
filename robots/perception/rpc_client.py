"""A client for RPent's model services: JSON by `POST /call`, with arrays in base64."""

import base64
import http.client
import json
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

import numpy as np

from rpent_nb._util import redaction
from rpent_nb._util.sanitize import printable
from rpent_nb.config.model_endpoint import is_local
from rpent_nb.errors import ToolError, format_error

T = TypeVar("T")
Halted: TypeAlias = Callable[[], bool]

MAX_REPLY_BYTES = 2**23
_MAX_QUOTE = 300
_POLL_S = 0.02


class CallInterrupted(ToolError):  # noqa: N818 - it is a signal, not a fault
    """The call was interrupted while it waited for an answer."""


def wait_for(work: Callable[[], T], who: str, timeout_s: float, halted: Halted) -> T:
    """Do slow work on another thread, so that a time limit or an interrupt can leave it behind."""
    outcome: futures.Future[T] = futures.Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    deadline = time.monotonic() + timeout_s
    threading.Thread(target=attempt, name="model-call", daemon=True).start()
    while not futures.wait([outcome], _POLL_S).done:
        if halted():
            raise CallInterrupted(f"{who} had not answered when the call was interrupted.")
        if time.monotonic() > deadline:
            raise ToolError(f"{who} gave no answer in {timeout_s:g} s (--service-timeout-s).")
    return outcome.result()


def _pack(array: np.ndarray) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"__ndarray__": data, "dtype": str(array.dtype), "shape": array.shape}


def _unpack(value: dict[str, Any]) -> Any:
    if "__ndarray__" not in value:
        return value
    kind = np.dtype(str(value.get("dtype")))
    if kind.kind not in "biuf":
        raise ValueError(f"an array holds {kind}, not numbers")
    data = base64.b64decode(value["__ndarray__"], validate=True)
    return np.frombuffer(data, kind).reshape(value.get("shape", -1))


class RpcClient:
    """One server. Whatever goes wrong raises `ToolError`, which names it and quotes no credential.

    Args:
        name: What messages call the model.
        url: A user and password in it are sent as basic authentication.
        halted: Says when to stop waiting.
    """

    def __init__(self, name: str, url: str, timeout_s: float, halted: Halted) -> None:
        self._url, self._timeout_s, self._halted = url, timeout_s, halted
        self._who = f"The {name} service at {redaction.public_url(url)}"

    def call(self, methods: Sequence[str], /, *args: Any, **kwargs: Any) -> Any:
        """The result of the first of these methods that the server knows."""
        errors = []
        for method in methods:
            reply = self._ask({"method": method, "args": args, "kwargs": kwargs})
            if reply["ok"]:
                return reply.get("result")
            errors.append(error := str(reply.get("error") or "it gave no reason"))
            if "method" not in error.lower() and method not in error:
                break
        raise self.fault("failed", "; then ".join(errors))

    def fault(self, deed: str, detail: object) -> ToolError:
        """The error for something that the service did."""
        text = printable(redaction.redact(str(detail), redaction.credentials_in(self._url)))
        text = text if len(text) <= _MAX_QUOTE else f"{text[:_MAX_QUOTE]}..."
        return ToolError(f"{self._who} {deed}: {text.removesuffix('.')}.")

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        body = json.dumps(request, default=_pack).encode()
        status, raw = wait_for(lambda: self._post(body), self._who, self._timeout_s, self._halted)
        try:
            reply, problem = json.loads(raw, object_hook=_unpack), "it has no field ok"
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError) as error:
            reply, problem = None, format_error(error)
        ok = reply.get("ok") if isinstance(reply, dict) else None
        if status != 200 and ok is not False:
            text = raw.decode(errors="replace").strip() or "it sent no text"
            raise self.fault(f"answered HTTP {status} to POST /call", text)
        if not isinstance(ok, bool):
            raise self.fault("sent a malformed reply", problem)
        return reply

    def _post(self, body: bytes) -> tuple[int, bytes]:
        parts = urlsplit(self._url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=f"{parts.path}/call")
        request = urllib.request.Request(address.geturl(), body)
        request.add_header("Content-Type", "application/json")
        if token := redaction.basic_token(self._url):
            request.add_header("Authorization", f"Basic {token}")
        # No handler for redirects: images and credentials go only where the user said.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler({} if is_local(self._url) else None))
        opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            opener.add_handler(urllib.request.HTTPSHandler())
        opener.add_handler(urllib.request.UnknownHandler())
        try:
            # `wait_for` gives up first. This limit ends the thread that it leaves behind.
            with opener.open(request, timeout=self._timeout_s + 1) as response:
                status, raw = response.status, response.read(MAX_REPLY_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) or format_error(error)
            raise self.fault("can't be reached", reason) from None
        if len(raw) > MAX_REPLY_BYTES:
            raise self.fault("sent too much", f"the limit is {MAX_REPLY_BYTES:,} bytes")
        return status, raw
