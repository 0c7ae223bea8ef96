"""The connection check: can a planner reach its model?"""

import socket
import time
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb._util.redaction import public_url, redact
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.config.model_endpoint import ModelEndpoint, proxy_for
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError, Fault, PlannerError, UsageError, format_error, short_repr
from rpent_nb.runner import planner as planners
from rpent_nb.runner.planner import Planner

Status = Literal["ok", Fault]

_CHECKED = "api, chat, claude_code, codex"
_MAX_TIMEOUT_S = 3600
_KNOCK_S = 2
_MAX_LENGTH = 1000
_HINTS: dict[Status, str] = {
    "ok": "This proves authentication and reachability only, not that the model can call tools "
    "or see images.",
    "auth_failed": "Check that the key in {key} belongs to this server, or log in again.",
    "network_error": "Check that the server is up, and its address in --base-url or {url}.",
    "provider_error": "Check the model's name, the address's path, and the account's limits.",
    "sdk_error": "The fault is on this machine. Run the check again, then reinstall rpent-nb.",
}


class Connection(BaseModel):
    """What the check found. It is true if the model answered.

    Attributes:
        credential_env: The variable that the planner reads its key from.
        credential_present: Whether there is a key. A login does not count.
        base_url: None for the provider's own address.
        detail: What happened, and a hint at the fix.
        latency_s: From the request, or the start of an SDK's process, to the answer.
    """

    model_config = ConfigDict(frozen=True)

    ok: bool
    status: Status
    planner: str
    model: str | None
    credential_env: str | None
    credential_present: bool
    base_url: str | None
    base_url_env: str | None
    detail: str
    reply: str | None
    latency_s: float | None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        model = f" with {self.model}" if self.model else ""
        return f"<Connection of {self.planner}{model}: {self.status}. {self.detail}>"

    __str__ = __repr__


def _probe_tcp(url: str) -> None:
    """Report an address where nothing listens at once: importing an SDK takes many seconds."""
    parts = urlsplit(url)
    if proxy_for(url):
        return
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), _KNOCK_S).close()
    except (ConnectionRefusedError, socket.gaierror) as error:
        raise PlannerError.from_network(url, error.strerror) from error
    except OSError:
        pass  # It may only be slow. The real request will tell.


def _ping(planner: Planner, options: Options, timeout_s: float, server: str) -> str:
    once = options.model_copy(update={"max_retries": 0})
    job = AsyncThread(lambda: planner.ping(once), "rpent-check")
    try:
        if not job.join(timeout_s):
            raise PlannerError.from_network(server, f"no answer in {timeout_s:g} s.")
        return job.outcome.result()
    finally:
        job.cancel()
        job.join(planner.wind_down_s)


def check_llm(*, timeout_s: float | None = None, **options: Any) -> Connection:
    """Send a planner's model the smallest real request: no tools, no images and no robot.

    Args:
        timeout_s: By default, 90 for `claude_code` and `codex`, and otherwise 30.
        **options: `planner`, `model`, `base_url`, `api_key` or `api_key_env`, as for a run.
    """
    if timeout_s is not None and not 0 < timeout_s <= _MAX_TIMEOUT_S:
        raise UsageError(
            f"timeout_s={short_repr(timeout_s)}: give over 0 and up to {_MAX_TIMEOUT_S}."
        )
    planner, name = planners.find_planner(options)
    if type(planner).ping is Planner.ping:
        raise UsageError(f"The {name} planner has no check. Choose from: {_CHECKED}.")
    access, reply, began = ModelEndpoint(options.get("model")), None, None
    status: Status
    secrets: list[str] = []
    try:
        checked = planners.configure(planner, {**options, "planner": name})
        secrets = checked.secrets
        access = planner.access(checked)
        planner.check(checked)
        if access.url:
            access.validate(needs_key=False)
            _probe_tcp(access.url)
        planner.warm_up()
        began, limit = time.monotonic(), timeout_s or planner.ping_timeout_s
        reply = _ping(planner, checked, limit, access.url or "the provider")
        status, detail = "ok", "The model answered."
    except (ConfigError, PlannerError) as error:
        status, detail = error.fault, format_error(error)
    except UsageError as error:
        status, detail = "missing_config", format_error(error)
    except Exception as error:  # The boundary that turns an SDK's fault into a status.
        status, detail = "sdk_error", format_error(error)

    def public(text: str) -> str:
        return redact(replace_surrogates(text), secrets)[:_MAX_LENGTH]

    hint = _HINTS.get(status, "").format(
        key=access.key_variable or "--api-key", url=access.url_variable or "the planner"
    )
    return Connection(
        ok=status == "ok",
        status=status,
        planner=name,
        model=access.model,
        credential_env=access.key_variable,
        credential_present=bool(access.key),
        base_url=access.url and public_url(access.url),
        base_url_env=access.url_variable,
        detail=f"{public(detail).rstrip('.')}. {hint}".strip(),
        reply=reply and public(reply),
        latency_s=began and round(time.monotonic() - began, 3),
    )
