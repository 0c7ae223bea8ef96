"""`ServicePolicy`: a policy behind RPent's VLA service."""

import uuid
from typing import Any

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import Fault, ToolError
from rpent_nb.robots.perception.rpc_client import (
    CallInterrupted,
    CallRefused,
    RpcClient,
    png_base64,
)
from rpent_nb.robots.tools.policies.base import (
    Patience,
    Policy,
    PolicyError,
    PolicyInput,
    parse_actions,
)

_RESET = "vla.reset_session"


class ServicePolicy(Policy):
    """Calls `vla.predict`, in a session of its own if the service keeps sessions.

    A service that does not know that method is taken for RPent's older one, and gets `predict`.

    Args:
        url: The service's address.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._options: dict[str, Any] | None = None
        self._is_older = False

    def predict(self, observation: PolicyInput, action_size: int, patience: Patience) -> Floats:
        service = RpcClient("VLA", self._url, patience.timeout_s, patience.should_stop)
        try:
            answer = self._ask(service, observation)
        except CallInterrupted:
            raise
        except ToolError as error:
            fault: Fault = "provider_error" if isinstance(error, CallRefused) else "network_error"
            raise PolicyError(str(error), fault) from None
        try:
            return parse_actions(answer, action_size, batched=True)
        except ValueError as error:
            message = str(service.error("sent bad actions", error))
            raise PolicyError(message, "provider_error") from None

    def _ask(self, service: RpcClient, observation: PolicyInput) -> Any:
        if self._is_older:
            return _ask_older_service(service, observation)
        self._options = self._options or _begin_session(service)
        try:
            return service.call(("vla.predict",), observation.as_batch(), self._options)
        except CallRefused as refusal:
            if not refusal.is_unknown_method:
                raise
        try:
            answer = _ask_older_service(service, observation)
        except CallRefused as refusal:
            if not refusal.is_unknown_method:
                raise
            detail = "it knows neither vla.predict nor predict"
            raise CallRefused(*service.error("is no VLA service", detail).args) from None
        self._is_older = True
        return answer


def _ask_older_service(service: RpcClient, observation: PolicyInput) -> Any:
    """Call `predict`, which takes PNG images and plain lists, and keeps no state."""
    images = {"main": observation.main, "wrist": observation.wrist}
    answer = service.call(
        ("predict",),
        instruction=observation.prompt,
        images={name: {"format": "png", "data": png_base64(one)} for name, one in images.items()},
        state=observation.as_batch()["states"].tolist(),
        mode="eval",
    )
    return answer.get("actions", answer) if isinstance(answer, dict) else answer


def _begin_session(service: RpcClient) -> dict[str, Any]:
    """Reset a new session, and return the options for its requests."""
    session = uuid.uuid4().hex
    try:
        service.call((_RESET,), session)
    except CallRefused as refusal:
        if not (refusal.is_unknown_method or _RESET in str(refusal)):
            raise
        return {"mode": "eval"}  # It keeps no state, like RPent's service for LIBERO.
    return {"mode": "eval", "session_ids": [session]}
