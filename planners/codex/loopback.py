"""A token-protected HTTP server on a free loopback port, which Codex connects to during a run."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.planners.agent.child import await_despite_cancel

_SHUTDOWN_S = 3


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Wrap `app` so that it rejects any request without the bearer token."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        authorization = dict(scope.get("headers", ())).get(b"authorization", b"")
        handler = app
        if scope["type"] != "lifespan":
            if not secrets.compare_digest(authorization, f"Bearer {token}".encode()):
                handler = PlainTextResponse("This needs the run's token.", 401)
            elif scope["method"] == "DELETE":
                # Codex deletes its MCP session as it exits. If a request were still arriving, the
                # MCP library would print a traceback. So refuse, and leave it to our shutdown,
                # which cancels requests first.
                handler = PlainTextResponse("It ends with the run.", 405, {"Allow": "GET, POST"})
        await handler(scope, receive, send)

    return guard


@contextlib.asynccontextmanager
async def serve(app: ASGIApp, token: str) -> AsyncIterator[str]:
    """Serve an app on a background thread, and stop it on exit.

    Args:
        app: The ASGI application.
        token: The bearer token that every request must carry.

    Yields:
        The server's base URL, such as `http://127.0.0.1:40123`.
    """
    config = uvicorn.Config(
        _guarded(app, token),
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="critical",  # Calls that the end of a run interrupts are not errors.
        timeout_graceful_shutdown=0,
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server_thread = AsyncThread(lambda: server.serve([listener]), "rpent-http")

        def stop() -> None:
            server.should_exit = True
            if not server_thread.join(_SHUTDOWN_S):
                server_thread.cancel()
                server_thread.join(_SHUTDOWN_S)

        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            # Stop it from another thread, because its handlers may need this event loop to finish.
            await await_despite_cancel(asyncio.to_thread(stop))
