"""Serve the panel as a web page, on loopback and behind a token.

The page shows the same widgets as a notebook would. Their state goes over a WebSocket and not
through Jupyter, so the session stays in this process and survives a reload, and the page can reach
no kernel.
"""

import os
import secrets
import socket
import sys
import weakref

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.errors import UsageError
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets.dashboard.websocket_sync import WidgetSync
from rpent_nb.widgets.html import render
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.state.view_model import ViewModel

_HOST = "127.0.0.1"
_MAX_MESSAGE_BYTES = 2**22

_dashboards = weakref.WeakKeyDictionary[Session, "Dashboard"]()


class Dashboard:
    """Serves a session's panel until the session closes.

    Args:
        session: The session to show.
        port: The port on loopback. 0 takes a free one.

    Attributes:
        url: The page's address, with the token.

    Raises:
        UsageError: If the port can't be used.
    """

    def __init__(self, session: Session, port: int) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise UsageError(
                f"Can't serve the dashboard on port {port}: {os.strerror(error.errno or 0)}. "
                "Choose another --dashboard-port, or 0 for a free one."
            ) from None
        self._panel = panel_of(session)
        self._view_model = ViewModel.of(session)
        self._token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()
        self._pages: set[WidgetSync] = set()
        self._address = f"{_HOST}:{listener.getsockname()[1]}"
        self.url = f"http://{self._address}/?token={self._token}"
        config = uvicorn.Config(
            Starlette(
                routes=[Route("/", self._page), WebSocketRoute("/socket", self._serve_socket)]
            ),
            lifespan="off",
            log_config=None,
            access_log=False,  # The log would contain the token.
            log_level="error",
            ws_max_size=_MAX_MESSAGE_BYTES,
            timeout_graceful_shutdown=1,
        )
        self._server = server = uvicorn.Server(config)
        AsyncThread(lambda: server.serve([listener]), "rpent-dashboard")
        self._view_model.attach(self)

    def ticket(self) -> str:
        """Return a URL that works only once, and so is safe to launch a browser with.

        Other users of the machine can read a browser's command line, so it must not hold the token.
        """
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"http://{self._address}/?ticket={ticket}"

    def refresh(self) -> None:
        """Stop the server if the session has closed."""
        self._server.should_exit = not self._view_model.open
        if self._server.should_exit:  # At once, or the panel would load the scene again for them.
            for page in list(self._pages):
                page.leave()

    def complain(self, text: str) -> None:
        """Do nothing, because the panel shows every error."""

    def _has_token(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token.encode())

    async def _page(self, request: Request) -> Response:
        if (ticket := request.query_params.get("ticket", "")) in self._tickets:
            self._tickets.remove(ticket)
            return RedirectResponse(self.url)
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
        self._pages.add(page := WidgetSync(self._panel, self._view_model, connection))
        try:
            await page.run()
        finally:
            self._pages.discard(page)


def dashboard_of(session: Session, port: int) -> Dashboard:
    """Return a session's dashboard. If it has none, start one and print its address."""
    if session not in _dashboards:
        _dashboards[session] = dashboard = Dashboard(session, port)
        print(f"rpent: the dashboard is at {dashboard.url}", file=sys.stderr, flush=True)
    return _dashboards[session]
