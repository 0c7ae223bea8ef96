"""Read the error of a request that Codex could not complete."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.errors import PlannerError
from rpent_nb.planners.common.faults import FaultKind, ProviderFailure, classify, network_failure

# Codex names these faults in place of giving the server's status or code.
_STATUSES = {
    "badRequest": 400,
    "unauthorized": 401,
    "modelNotFound": 404,
    "rateLimitExceeded": 429,
    "internalServerError": 500,
    "serverOverloaded": 503,
}
_KINDS: dict[str, FaultKind] = {
    "contextWindowExceeded": "context_window",
    "usageLimitExceeded": "quota",
    "cyberPolicy": "refusal",
    "misalignmentPolicyViolation": "refusal",
}
_OWN_PREFIX = re.compile(r"^unexpected status \d+[\w ]*: ")


def server_name(access: ModelEndpoint) -> str:
    """What to call the provider in an error."""
    return access.url or "Codex's provider"


def read_failure(
    error: Mapping[str, Any], access: ModelEndpoint, heard: ProviderFailure | None = None
) -> ProviderFailure:
    """Classify one of Codex's errors.

    Args:
        error: That of an event or a turn.
        access: The run's.
        heard: The server's own word, where the relay heard it. Codex rewords some errors.

    Raises:
        PlannerError: If the server wants a key, and none was given.
    """
    found = heard or _classify(error)
    if found.status == 401 and access.url and not access.key:
        message = f"{access.url} wants a key: set {access.key_variable}. It says: {found.message}"
        raise PlannerError(message, "missing_api_key")
    if found.kind == "fatal" and "namespace" in found.message:
        hint = "Codex wraps its own models' tools in a namespace, which this server must accept."
        return dataclasses.replace(found, message=f"{found.message} {hint}")
    return found


def _classify(error: Mapping[str, Any]) -> ProviderFailure:
    info = error.get("codexErrorInfo")
    text = (error.get("additionalDetails") or error["message"]).partition(", url: ")[0]
    if isinstance(info, dict):
        status = next((details.get("httpStatusCode") for details in info.values()), None)
    else:
        status = _STATUSES.get(info or "")
    found = classify(status, _OWN_PREFIX.sub("", text))
    if isinstance(info, str) and info in _KINDS:
        return dataclasses.replace(found, kind=_KINDS[info])
    if found.kind != "passing" or found.status:
        return found
    if isinstance(info, dict) or text.startswith("stream disconnected"):
        return network_failure(text)
    return dataclasses.replace(found, kind="fatal")  # Codex passes on the body of an HTTP 400.
