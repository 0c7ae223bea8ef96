"""Classify the errors of model requests that Codex could not complete."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.errors import PlannerError
from rpent_nb.planners.common.faults import FaultKind, ProviderFailure, classify, network_failure

# Codex reports these faults by name, in place of the server's status or error code.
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
_ERROR_PREFIX = re.compile(r"^unexpected status \d+[\w ]*: ")


def server_name(access: ModelEndpoint) -> str:
    """Return the provider's name for error messages: its URL, if one was given."""
    return access.url or "Codex's provider"


def read_failure(
    error: Mapping[str, Any], access: ModelEndpoint, relayed: ProviderFailure | None = None
) -> ProviderFailure:
    """Classify one of Codex's errors.

    Args:
        error: The `error` of an event or a turn.
        access: The run's endpoint.
        relayed: The server's original error, if the relay saw it. It takes precedence, because
            Codex rewords some errors.

    Raises:
        PlannerError: If the server wants a key, and none was given.
    """
    failure = relayed or _classify(error)
    if failure.status == 401 and access.url and not access.key:
        message = f"{access.url} wants a key: set {access.key_variable}. It says: {failure.message}"
        raise PlannerError(message, "missing_api_key")
    if failure.kind == "fatal" and "namespace" in failure.message:
        hint = "Codex wraps its own models' tools in a namespace, which this server must accept."
        return dataclasses.replace(failure, message=f"{failure.message} {hint}")
    return failure


def _classify(error: Mapping[str, Any]) -> ProviderFailure:
    info = error.get("codexErrorInfo")
    text = (error.get("additionalDetails") or error["message"]).partition(", url: ")[0]
    if isinstance(info, dict):
        status = next((details.get("httpStatusCode") for details in info.values()), None)
    else:
        status = _STATUSES.get(info or "")
    failure = classify(status, _ERROR_PREFIX.sub("", text))
    if isinstance(info, str) and info in _KINDS:
        return dataclasses.replace(failure, kind=_KINDS[info])
    if failure.kind != "passing" or failure.status:
        return failure
    if isinstance(info, dict) or text.startswith("stream disconnected"):
        return network_failure(text)
    # For an HTTP 400, Codex gives only the body, with no status.
    return dataclasses.replace(failure, kind="fatal")
