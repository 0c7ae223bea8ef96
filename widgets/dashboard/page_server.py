"""Serve a tree of widgets as a web page, on loopback and behind a token.

The widgets' state goes over a WebSocket and not through Jupyter, so they stay in this process and
survive a reload, and the page can reach no kernel. Every address in the page is relative, so it
also works through a proxy, under any path and over TLS.
"""

import contextlib
import os
import secrets
import socket
import time

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.errors import UsageError
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets._base.factory import Widget
from rpent_nb.widgets.dashboard.websocket_sync import Guard, WidgetSync
from rpent_nb.widgets.html import render

_HOST = "127.0.0.1"
_MAX_MESSAGE_BYTES = 2**22
_GOODBYE_S = 1.0  # How long stopping waits for the pages to be told.


class PageServer:
    """Serves a widget, with all that is inside it, until `stop`.

    Args:
        root: The outermost widget.
        port: The port on loopback. 0 takes a free one.
        guard: Makes the context manager that each message from a page is handled in.

    Attributes:
        url: The page's address, with the token.

    Raises:
        UsageError: If the port can't be used.
    """

    def __init__(self, root: Widget, port: int, guard: Guard = contextlib.nullcontext) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise UsageError(
                f"Can't serve the dashboard on port {port}: {os.strerror(error.errno or 0)}. "
                "Choose another --dashboard-port, or 0 for a free one."
            ) from None
        self._root, self._guard = root, guard
        self._token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()
        self._pages: set[WidgetSync] = set()
        self._address = f"{_HOST}:{listener.getsockname()[1]}"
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
