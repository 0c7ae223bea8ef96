"""Word the error of a turn that Codex could not complete."""

from collections.abc import Mapping
from typing import Any

from rpent_nb.access import Access
from rpent_nb.errors import PlannerError

# Codex names these faults in place of giving their HTTP status.
_STATUSES = {
    "unauthorized": 401,
    "rateLimitExceeded": 429,
    "internalServerError": 500,
    "serverOverloaded": 503,
}


def status_of(error: Mapping[str, Any]) -> int | None:
    """The HTTP status behind a turn's error, where Codex gives it away."""
    info = error.get("codexErrorInfo")
    if isinstance(info, dict):
        return next((details.get("httpStatusCode") for details in info.values()), None)
    return _STATUSES.get(info or "")


def failure(
    error: Mapping[str, Any], access: Access, refusal: tuple[int | None, str] | None = None
) -> PlannerError:
    """The error for a failed turn. `refusal` is the server's own word, where the relay heard it."""
    server = access.url or "Codex's provider"
    told = f"{error['message']} {error.get('additionalDetails') or ''}".partition(", url: ")[0]
    status, text = refusal or (status_of(error), told)
    if status == 401 and access.url and not access.key:
        message = f"{server} wants a key: set {access.key_variable}. It says: {text}"
        return PlannerError(message, "missing_api_key")
    if status:
        return PlannerError.from_status(server, status, text)
    if isinstance(error.get("codexErrorInfo"), dict) or text.startswith("stream disconnected"):
        return PlannerError.from_network(server, text)
    if "namespace" in text:
        text += " Codex wraps its own models' tools in a namespace, which this server must accept."
    return PlannerError(f"{server} refused the request: {text}", "provider_error")
