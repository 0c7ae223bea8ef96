"""The websocket server: it admits one client at a time, and turns its requests into trials."""

import http
import ipaddress
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from websockets.exceptions import ConnectionClosed, ConnectionClosedOK
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.sync.server import ServerConnection, serve

from rpent_nb._util.threads import BackgroundThread
from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.robots.robodojo.codec import MAX_FRAME_MB, ClientError, ClientRequest
from rpent_nb.robots.robodojo.observation import (
    CAMERAS,
    Observation,
    TrialFacts,
    read_verdict,
)
from rpent_nb.robots.robodojo.serve import ADAPTER, TOKEN_VARIABLE, ServeSettings
from rpent_nb.robots.robodojo.trial import TICK_S, ClientTrial, TrialEnding

_REPLY_TO = {
    "hello": "hello_ack",
    "prepare_case": "prepare_case_ack",
    "reset": "reset_result",
    "infer": "infer_result",
    "trial_end": "trial_end_ack",
    "heartbeat": "heartbeat_ack",
}
_GOODBYE_S = 1.0  # How long closing a connection waits for the client to agree.
_HANDOVER_S = 1.0  # A client may be back this long before its old connection is seen to be gone.
_HANDSHAKE_S = 5.0
_MAX_REASON_BYTES = 120  # A websocket's close frame holds no more.
_KEEPALIVE_S = 30  # After this long without traffic, the kernel checks that the client is there.

_silent = logging.Logger(__name__, logging.CRITICAL)  # The library would log probes of the port.


class ClientListener:
    """Listens for XPolicyLab's client, until `close`.

    Args:
        settings: The address, the token and the limits.
        on_trial: Called with each new trial, on the connection's thread. It must not block.
        on_problem: Called with a sentence about a client's fault that belongs to no trial.

    Attributes:
        address: `ws://host:port`.
        url: What a client connects to: the address, with the token if there is one.

    Raises:
        UsageError: If the address can't be listened on.
    """

    def __init__(
        self,
        settings: ServeSettings,
        on_trial: Callable[[ClientTrial], None],
        on_problem: Callable[[str], None],
    ) -> None:
        self._settings, self._on_trial, self._on_problem = settings, on_trial, on_problem
        listener = _listen(settings.host, settings.port)
        host, port = listener.getsockname()[:2]
        given = settings.token.get_secret_value() if settings.token else None
        self._token = (given or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (self._token or ipaddress.ip_address(host).is_loopback):
            self._token = secrets.token_urlsafe(24)
        self.address = f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"
        self.url = self.address
        if self._token:
            self.url += f"/?token={quote(self._token, safe='')}"
        self._lock = threading.Lock()
        self._owner: ServerConnection | None = None
        self._trial: ClientTrial | None = None  # From its first `infer` until the next `reset`.
        self._trials_begun = 0
        self._handlers: set[threading.Thread] = set()
        self._is_closing = False
        self._server = serve(
            self._serve_connection,
            sock=listener,
            process_request=self._check_handshake,
            compression=None,
            max_size=MAX_FRAME_MB * 2**20,
            max_queue=2,
            # The client answers no ping between its requests, while its simulator is at work.
            ping_interval=None,
            open_timeout=_HANDSHAKE_S,
            close_timeout=_GOODBYE_S,
            logger=_silent,
        )
        self._thread = BackgroundThread(self._server.serve_forever, "rpent-listener")
        self._thread.start()

    def close(self) -> None:
        """End the trial in progress, close every connection, and free the port."""
        with self._lock:
            self._is_closing = True
            if self._trial:
                self._trial.end(TrialEnding(by_server=True))
            handlers = list(self._handlers)
        for handler in handlers:  # Each sends the reply that it owes first.
            handler.join()
        self._server.shutdown()
        self._thread.join()

    def _check_handshake(self, connection: ServerConnection, request: Request) -> Response | None:
        """Refuse browsers and strangers, and hand out the adapter. None admits the client."""
        if "Origin" in request.headers:
            return connection.respond(http.HTTPStatus.FORBIDDEN, "Web pages may not connect.\n")
        target = urlsplit(request.path)
        given = parse_qs(target.query).get("token", [""])[0]
        if self._token and not secrets.compare_digest(given.encode(), self._token.encode()):
            self._on_problem("A client was refused: its URL lacks the right ?token=.")
            return connection.respond(http.HTTPStatus.FORBIDDEN, "Give the server's ?token=.\n")
        if target.path == f"/{ADAPTER.name}":
            return connection.respond(http.HTTPStatus.OK, ADAPTER.read_text(encoding="utf-8"))
        return None

    def _serve_connection(self, connection: ServerConnection) -> None:
        with self._lock:
            self._handlers = {*filter(threading.Thread.is_alive, self._handlers)}
            self._handlers.add(threading.current_thread())
        said_goodbye = False
        try:
            self._answer_requests(connection)
            said_goodbye = True
        except ConnectionClosed as closed:
            said_goodbye = isinstance(closed, ConnectionClosedOK)
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                self._blame(connection, f"The client sent a frame of over {MAX_FRAME_MB} MB.")
        except ClientError as error:  # A frame with no id can't be answered.
            self._blame(connection, str(error))
            reason = str(error).encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
            connection.close(CloseCode.INVALID_DATA, reason)
        finally:
            self._leave(connection, said_goodbye=said_goodbye)

    def _answer_requests(self, connection: ServerConnection) -> None:
        """Answer a connection's requests, until it is to be closed."""
        opened_at, trial = time.monotonic(), None
        while not self._is_closing:
            try:
                request = ClientRequest.decode(connection.recv(TICK_S))
            except TimeoutError:
                is_late = time.monotonic() - opened_at > self._settings.client_timeout_s
                if trial and trial.ending:  # It hangs, and must not keep the next client out.
                    return
                if is_late and connection is not self._owner:
                    return
                continue
            if request.kind == "close":
                return
            if refusal := self._admit(connection, request):
                self._on_problem(f"A second client was refused. {refusal}")
                connection.send(request.reply("error", code="internal", message=refusal))
                return
            if reply := self._reply(connection, request):
                connection.send(reply)
            trial = self._open_trial()

    def _admit(self, connection: ServerConnection, request: ClientRequest) -> str | None:
        """Make a connection the one that is served, or else return why it can't be."""
        owner = self._owner
        if owner not in (None, connection):
            deadline = time.monotonic() + _HANDOVER_S
            while self._owner is owner and time.monotonic() < deadline:
                time.sleep(TICK_S / 10)
        with self._lock:
            if self._owner not in (None, connection):
                return "This server is busy with another client. Start one server for each."
            trial, evaluation = self._trial, request.header["evaluation_id"]
            if self._owner is None and trial and trial.header["evaluation_id"] != evaluation:
                if not trial.ending and trial.departure and trial.departure.error:
                    return "This server is waiting for the client of its trial to come back."
                trial.end(TrialEnding())
                self._trial = None
            self._owner = connection
        return None

    def _reply(self, connection: ServerConnection, request: ClientRequest) -> bytes | None:
        if request.kind not in _REPLY_TO:
            message = unknown_name_message("message_type", request.kind, [*_REPLY_TO, "close"])
            return request.reply("error", code="unknown_message_type", message=message)
        began = time.monotonic()
        try:
            if request.kind == "infer":
                actions = self._infer(request, lambda: connection.state is State.OPEN)
                latency_ms = (time.monotonic() - began) * 1000
                reply = request.reply("infer_result", actions=actions, latency_ms=latency_ms)
                return reply if actions else None
            if request.kind in ("reset", "trial_end"):
                self._end_trial(request)
            elif request.kind == "heartbeat" and (trial := self._open_trial()):
                trial.note_alive()
        except ClientError as error:
            self._blame(connection, str(error))
            code = "infer_failed" if request.kind == "infer" else "invalid_frame"
            return request.reply("error", code=code, message=str(error))
        return request.reply(_REPLY_TO[request.kind], ok=True)

    def _infer(self, request: ClientRequest, is_open: Callable[[], bool]) -> list[Any]:
        data = request.payload.get("observation")
        observation = Observation.read(data)
        trial = self._trial
        if trial is None or (trial.ending and not trial.ending.error):
            assert data is not None
            facts = TrialFacts.read(data, request.header.get("action_case_id"))
            if not observation.cameras:
                raise ClientError(f"The client sent none of the cameras {', '.join(CAMERAS)}.")
            with self._lock:
                if self._is_closing or self._trials_begun == self._settings.trials:
                    raise ClientError("The policy server takes no more trials.")
                self._trials_begun += 1
                self._trial = trial = ClientTrial(
                    facts, observation, request.header, self._settings
                )
                self._on_trial(trial)
        elif trial.ending:
            raise ClientError(f"{trial.ending.error} That ended the trial, so send a reset.")
        return trial.answer(observation, request.header.get("step"), is_open)

    def _end_trial(self, request: ClientRequest) -> None:
        if trial := self._open_trial():
            if request.kind == "trial_end":
                solved, last = read_verdict(request.payload), request.payload.get("observation")
                try:
                    observation = None if last is None else Observation.read(last)
                    if observation:
                        observation.require_like(trial.first, with_images=False)
                except ClientError as error:
                    trial.end(TrialEnding(solved, str(error)))
                    raise
                trial.end(TrialEnding(solved), observation)
            elif trial.facts.has_adapter or (trial.departure and trial.departure.error):
                trial.end(TrialEnding(error="The client began again in mid-trial."))
            else:  # The usual loop ends a trial only by beginning the next.
                trial.end(TrialEnding())
        self._trial = None

    def _open_trial(self) -> ClientTrial | None:
        trial = self._trial
        return trial if trial and trial.ending is None else None

    def _blame(self, connection: ServerConnection, problem: str) -> None:
        """End the connection's trial with an error, or report the problem if it has none."""
        trial = self._trial if connection is self._owner else None
        if trial:
            trial.end(TrialEnding(error=problem))
        elif not self._is_closing:
            self._on_problem(problem)

    def _leave(self, connection: ServerConnection, *, said_goodbye: bool) -> None:
        with self._lock:
            if connection is not self._owner:
                return
            if trial := self._open_trial():
                trial.note_departure(said_goodbye=said_goodbye)
            self._owner = None


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such host"
        raise UsageError(
            f"Can't listen on {short_repr(host)}, port {port}: {reason}. Close the server that has "
            "it, or choose another --port (0 takes a free one) and a --host of this machine."
        ) from None
    # Connections inherit this, so a client whose machine went down frees the server in the end.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_S)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_S // 10)
    return listener
