"""Classify a model provider's errors, whatever HTTP status or body format they arrive in."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rpent_nb.errors import PlannerError, QuotaError

FaultKind = Literal[
    "passing", "rate_limit", "quota", "context_window", "too_large", "refusal", "fatal"
]
"""The category of a failed request.

`passing` (a transient fault) and `rate_limit` are worth retrying. `too_large` means that the
request has too many images or bytes.
"""

_MAX_MESSAGE_LENGTH = 1000
_TRANSIENT_STATUSES = (408, 409, 425)  # Request Timeout, Conflict, Too Early.
# For an error inside an HTTP 200 response: the status that each error label normally has.
_STATUS_OF_LABEL = {
    "invalid_request": 400,
    "invalid_argument": 400,
    "invalid_image": 400,
    "authentication": 401,
    "invalid_api_key": 401,
    "permission": 403,
    "not_found": 404,
    "request_too_large": 413,
    "rate_limit": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
}
_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing_(error|hard_limit)|credit[_ ]balance"
    r"|(spend|spending|usage)[_ ](limit|cap)|exceeded[_ ](your )?current[_ ]quota|quota exceeded"
    r"|hit your [\w ]*limit"
)
# Gemini uses the same message for its per-minute and daily limits. Only the quota's id differs.
_PER_DAY = re.compile("perday|per-day")
_PER_MINUTE = re.compile("perminute|per minute")
_CONTEXT_WINDOW = re.compile(
    r"context[_ ](length|window|size)|(prompt|input) is too long|number of tokens allowed"
    r"|maximum model length|reduce the length of the messages"
)
_TOO_LARGE = re.compile(
    r"too (many|much) (images|media)|at most \d+ image|many-image requests"
    r"|(number of images|\d+ images|image count).{0,30}exceed|maximum (number )?of \d* ?images"
)
_REFUSAL = re.compile(
    r"content[_ ]filter|content[_ ](management )?policy|usage policy|cyber_policy"
    r"|prohibited_content|was flagged|flagged_input"
)


@dataclass(frozen=True)
class ProviderFailure:
    """Describes a model request that produced no usable reply.

    Attributes:
        kind: The category, which decides whether to retry, change the request or end the run.
        message: The server's error message, or the network error if `answered` is False.
        status: The HTTP status, or None if it is unknown. For an error inside a successful
            response, this is the status that the error implies.
        answered: False if the connection failed, so that the server said nothing.
        retry_after_s: How long the server asked us to wait, if it did.
    """

    kind: FaultKind
    message: str
    status: int | None = None
    answered: bool = True
    retry_after_s: float | None = None

    @property
    def problem(self) -> str:
        """What went wrong, in a few words, such as "rate limited (429)"."""
        if not self.answered:
            return "no connection"
        words = "rate limited" if self.kind == "rate_limit" else "provider error"
        return f"{words} ({self.status})" if self.status else words

    def as_error(self, server: str) -> PlannerError:
        """Return the exception that ends a run or a connection check because of this failure.

        Args:
            server: The provider's name or URL, for the message.
        """
        error_type = QuotaError if self.kind == "quota" else PlannerError
        if not self.answered:
            return error_type.from_network(server, self.message)
        if self.status is None:
            return error_type(f"{server} reported an error: {self.message}", "provider_error")
        return error_type.from_status(server, self.status, self.message)


class RequestFailedError(Exception):
    """Carries a `ProviderFailure` from a client to the loop that handles it.

    Attributes:
        failure: Why the request failed.
    """

    def __init__(self, failure: ProviderFailure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def network_failure(cause: object) -> ProviderFailure:
    """Return a transient failure for a connection that was refused, lost or timed out."""
    return ProviderFailure("passing", str(cause), answered=False)


def classify(
    status: int | None, body: Any, headers: Mapping[str, str] | None = None
) -> ProviderFailure:
    """Classify a provider's error by its codes and message first, and its HTTP status last.

    Args:
        status: The HTTP status. It is None or 200 for an error inside a reply or a stream.
        body: The error as parsed JSON, or as text that may contain JSON.
        headers: The response headers, which may include `Retry-After`.
    """
    error = _error_object(body)
    message = _message_of(error)[:_MAX_MESSAGE_LENGTH] or "(no message)"
    labels = json.dumps({k: v for k, v in error.items() if k != "message"}, default=str).lower()
    if status is None or status < 400:
        status = _implied_status(error, labels)
    kind = _kind_of(status, f"{message.lower()} {labels}")
    return ProviderFailure(kind, message, status, retry_after_s=_retry_after_s(headers, labels))


def _kind_of(status: int | None, evidence: str) -> FaultKind:
    if status == 402 or (status == 429 and _PER_DAY.search(evidence)):
        return "quota"
    if _QUOTA.search(evidence) and not _PER_MINUTE.search(evidence):
        return "quota"
    if status == 429:
        return "rate_limit"
    if _CONTEXT_WINDOW.search(evidence):
        return "context_window"
    if status == 413 or _TOO_LARGE.search(evidence):
        return "too_large"
    if _REFUSAL.search(evidence):
        return "refusal"
    if status is None or status >= 500 or status in _TRANSIENT_STATUSES:
        return "passing"
    return "fatal"


def _error_object(body: Any) -> dict[str, Any]:
    """Unwrap an error from the text, list or `error` field that it is nested in."""
    if isinstance(body, str):
        if start := re.search(r'(\[\s*)?\{\s*"', body):
            with contextlib.suppress(ValueError, RecursionError):
                return _error_object(json.JSONDecoder().raw_decode(body, start.start())[0])
        if "<html" in body.lower():  # A proxy's error page.
            body = re.sub(r"<[^<>]*>", " ", body)
        return {"message": body}
    if isinstance(body, list) and body:
        return _error_object(body[0])
    if not isinstance(body, dict):
        return {}
    inner = body.get("error")
    if isinstance(inner, dict):
        return _error_object(inner)
    if isinstance(inner, str) and "message" not in body:
        return {**body, "message": inner}
    return body


def _message_of(error: Any) -> str:
    """Return an error's message on one line. A validation error gives a phrase for each field."""
    if isinstance(error, list):
        return "; ".join(filter(None, map(_message_of, error)))
    if not isinstance(error, dict):
        return " ".join(str(error or "").split())
    if "msg" in error and isinstance(error.get("loc"), list):
        return f"{'.'.join(map(str, error['loc']))}: {error['msg']}"
    names = ("message", "detail", "msg", "code", "type")
    text = _message_of(next((error[name] for name in names if error.get(name)), ""))
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter quotes its upstream here.
        text += f": {_message_of(_error_object(metadata['raw']))}"
    return text


def _implied_status(error: Mapping[str, Any], labels: str) -> int | None:
    for name in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(error.get(name))):
            return int(error[name])
    return next((status for label, status in _STATUS_OF_LABEL.items() if label in labels), None)


def _retry_after_s(headers: Mapping[str, str] | None, labels: str) -> float | None:
    """Return the wait that the `Retry-After` header or the body's `retryDelay` asks for."""
    in_body = re.search(r'"retrydelay": "([\d.]+)s"', labels)
    given = (headers or {}).get("retry-after") or (in_body[1] if in_body else "")
    return float(given) if re.fullmatch(r"\d+(\.\d+)?", given.strip()) else None
