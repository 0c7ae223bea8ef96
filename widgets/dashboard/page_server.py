"""Serve a tree of widgets as a web page, behind a token and by default on loopback.

The widgets' state goes over a WebSocket and not through Jupyter, so they stay in this process and
survive a reload, and the page can reach no kernel. Every address in the page is relative, so it
also works through a proxy, under any path and over TLS.
"""

import contextlib
import errno
import ipaddress
import os
import secrets
import socket
import time
import warnings

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.config.types import LOOPBACK
from rpent_nb.errors import UsageError
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets._base.factory import Widget
from rpent_nb.widgets.dashboard.websocket_sync import Guard, WidgetSync
from rpent_nb.widgets.html import render

_MAX_MESSAGE_BYTES = 2**22
_GOODBYE_S = 1.0  # How long stopping waits for the pages to be told.


def _listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, and warn if other machines can reach it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise UsageError(
                f"Can't serve the dashboard on port {port}: {os.strerror(error.errno)}. "
                "Choose another --dashboard-port, or 0 for a free one."
            ) from None
        raise UsageError(
            f"Can't serve the dashboard on {host}, which is no address of this machine. "
            f"Choose another --dashboard-host, such as {LOOPBACK}."
        ) from None
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        warnings.warn(
            f"The dashboard listens on {host}, where other machines can reach it. It is not "
            "encrypted, and whoever sees its token can drive the robot and spend on your key. "
            "An SSH tunnel is safer.",
            stacklevel=1,
        )
    return listener


def _address_of(listener: socket.socket) -> str:
    """Return the `host:port` at which a browser finds a socket."""
    host, port = listener.getsockname()[:2]
    is_v6 = ":" in host
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if is_v6 else LOOPBACK
    return f"[{host}]:{port}" if is_v6 else f"{host}:{port}"


class PageServer:
    """Serves a widget, with all that is inside it, until `stop`.

    Args:
        root: The outermost widget.
        port: The port. 0 takes a free one.
        guard: Makes the context manager that each message from a page is handled in.
        host: The address to listen on. Any but a loopback one draws a warning.

    Attributes:
        url: The page's address, with the token.

    Raises:
        UsageError: If the address or the port can't be used.
    """

    def __init__(
        self, root: Widget, port: int, guard: Guard = contextlib.nullcontext, host: str = LOOPBACK
    ) -> None:
        listener = _listen(host, port)
        self._root, self._guard = root, guard
        self._token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()
        self._pages: set[WidgetSync] = set()
        self._address = _address_of(listener)
        self.url = f"http://{self._address}/?token={self._token}"
        # Any path will do, because some proxies pass their prefix on and others strip it.
        routes = [Route("/{_:path}", self._page), WebSocketRoute("/{_:path}", self._serve_socket)]
        config = uvicorn.Config(
            Starlette(routes=routes),
            lifespan="off",
            log_config=None,
            access_log=False,  # The log would contain the token.
            log_level="error",
            ws_max_size=_MAX_MESSAGE_BYTES,
            timeout_graceful_shutdown=1,
        )
        self._server = server = uvicorn.Server(config)
        AsyncThread(lambda: server.serve([listener]), "rpent-dashboard")

    def ticket(self) -> str:
        """Return a URL that works only once, and so is safe to launch a browser with.

        Other users of the machine can read a browser's command line, so it must not hold the token.
        """
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"http://{self._address}/?ticket={ticket}"

    def stop(self) -> None:
        """Tell each page that this is the end, and not a lost connection. Then stop serving."""
        pages, deadline = list(self._pages), time.monotonic() + _GOODBYE_S
        for page in pages:
            page.say_goodbye()
        for page in pages:
            page.ended.wait(max(deadline - time.monotonic(), 0))
        self._server.should_exit = True

    def _has_token(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token.encode())

    async def _page(self, request: Request) -> Response:
        if (ticket := request.query_params.get("ticket", "")) in self._tickets:
            self._tickets.remove(ticket)
            return RedirectResponse(f"?token={self._token}")
        if not self._has_token(request):
            return PlainTextResponse("Open the address that rpent printed, with its token.", 403)
        nonce = secrets.token_urlsafe(16)
        page = render.render(
            "page.html", nonce=nonce, script=load_script("page.js"), css=styles("page.css")
        )
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}' blob:; style-src 'unsafe-inline'; "
            "img-src blob: data:; connect-src 'self'; frame-ancestors 'none'"
        )
        private = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
        return HTMLResponse(page, headers={"Content-Security-Policy": policy, **private})

    async def _serve_socket(self, connection: WebSocket) -> None:
        if not self._has_token(connection):
            await connection.close()
            return
        await connection.accept()
        self._pages.add(page := WidgetSync(self._root, self._guard, connection))
        try:
            await page.run()
        finally:
            self._pages.discard(page)
