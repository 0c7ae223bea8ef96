"""An HTTP server for one run: on loopback, on a free port, behind a token."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb.planners.agent.child import to_the_end

_SHUTDOWN_S = 3


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        answer = app
        if scope["type"] != "lifespan":
            if not secrets.compare_digest(given, f"Bearer {token}".encode()):
                answer = PlainTextResponse("This needs the run's token.", 401)
            elif scope["method"] == "DELETE":
                # Codex ends its MCP session as it exits. If a request were still on its way in,
                # the MCP library would print a traceback. Our shutdown cancels requests first.
                answer = PlainTextResponse("It ends with the run.", 405, {"Allow": "GET, POST"})
        await answer(scope, receive, send)

    return guard


@contextlib.asynccontextmanager
async def serve(app: ASGIApp, token: str) -> AsyncIterator[str]:
    """Serve `app` on a background thread, and give its address."""
    config = uvicorn.Config(
        _guarded(app, token),
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="critical",  # The calls that a run's end cuts off are no errors.
        timeout_graceful_shutdown=0,
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        job = AsyncThread(lambda: server.serve([listener]), "rpent-http")

        def stop() -> None:
            server.should_exit = True
            if not job.join(_SHUTDOWN_S):
                job.cancel()
                job.join(_SHUTDOWN_S)

        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            await to_the_end(asyncio.to_thread(stop))  # Its handlers may need this loop to end.
