"""The panel as a page of its own, on loopback and behind a token.

The page's widgets are the very ones that a notebook would show. Their state goes over a socket of
its own, so the session stays in this process, outlives a reload, and no kernel can be reached.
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
from rpent_nb.widgets._base.assets import script, styles
from rpent_nb.widgets.dashboard.websocket_sync import WidgetSync
from rpent_nb.widgets.html import render
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.state.view_model import ViewModel

_HOST = "127.0.0.1"
_MAX_MESSAGE_BYTES = 2**22

_dashboards = weakref.WeakKeyDictionary[Session, "Dashboard"]()


class Dashboard:
    """Serves a session's panel until the session closes.

    Attributes:
        url: The page's address, with the token.
    """

    def __init__(self, session: Session, port: int) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise UsageError(
                f"Can't serve the dashboard on port {port}: {os.strerror(error.errno or 0)}. "
                "Choose another --dashboard-port, or 0 for a free one."
            ) from None
        self._panel, self._viewer = panel_of(session), ViewModel.of(session)
        self._token, self._tickets = secrets.token_urlsafe(24), set[str]()
        self._address = f"{_HOST}:{listener.getsockname()[1]}"
        self.url = f"http://{self._address}/?token={self._token}"
        config = uvicorn.Config(
            Starlette(routes=[Route("/", self._page), WebSocketRoute("/socket", self._talk)]),
            lifespan="off",
            log_config=None,
            access_log=False,  # It would hold the token.
            log_level="error",
            ws_max_size=_MAX_MESSAGE_BYTES,
            timeout_graceful_shutdown=1,
        )
        self._server = server = uvicorn.Server(config)
        AsyncThread(lambda: server.serve([listener]), "rpent-dashboard")
        self._viewer.attach(self)

    def ticket(self) -> str:
        """An address that works once. Other users can read a browser's command line."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"http://{self._address}/?ticket={ticket}"

    def refresh(self) -> None:
        """Stop once the session has closed."""
        self._server.should_exit = not self._viewer.open

    def complain(self, text: str) -> None:
        """The panel shows every error."""

    def _admits(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token.encode())

    async def _page(self, request: Request) -> Response:
        if (ticket := request.query_params.get("ticket", "")) in self._tickets:
            self._tickets.remove(ticket)
            return RedirectResponse(self.url)
        if not self._admits(request):
            return PlainTextResponse("Open the address that rpent printed, with its token.", 403)
        nonce = secrets.token_urlsafe(16)
        page = render.render(
            "page.html", nonce=nonce, script=script("page.js"), css=styles("page.css")
        )
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}' blob:; style-src 'unsafe-inline'; "
            "img-src blob: data:; connect-src 'self'; frame-ancestors 'none'"
        )
        private = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
        return HTMLResponse(page, headers={"Content-Security-Policy": policy, **private})

    async def _talk(self, connection: WebSocket) -> None:
        if not self._admits(connection):
            await connection.close()
            return
        await connection.accept()
        await WidgetSync(self._panel, self._viewer, connection).run()


def dashboard_of(session: Session, port: int) -> Dashboard:
    """A session's dashboard. A new one prints its address."""
    if session not in _dashboards:
        _dashboards[session] = dashboard = Dashboard(session, port)
        print(f"rpent: the dashboard is at {dashboard.url}", file=sys.stderr, flush=True)
    return _dashboards[session]
